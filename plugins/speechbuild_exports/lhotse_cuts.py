"""`export --to lhotse-cuts`, which needs no Lhotse."""

import gzip
import io
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128_hexdigest

from speechbuild import Export
from speechbuild_exports import lhotse_fbank
from speechbuild_exports.clip_list import ClipList
from speechbuild_exports.clips import Clip
from speechbuild_exports.json_files import json_line
from speechbuild_exports.lhotse import SUPERVISION_FIELDS

_RATE, _HOP, _BINS = 16000, 160, 80
# Most of icefall's recipes skip any other clip in training, and say nothing.
_LEAST_SECONDS, _MOST_SECONDS = 1, 20
# A cut has these in its own terms, or has no use for them.
_NOT_CUSTOM = {*SUPERVISION_FIELDS.values(), "key", "split", "duration", "sample_rate", "bucket"}


class LhotseCuts(ClipList):
    """Lhotse's cuts for each split as icefall takes them, with WAV files at 16 kHz and fbank."""

    name = "lhotse-cuts"
    run_in = "icefall's egs/librispeech/ASR"

    def rate(self) -> int:
        return _RATE

    def arrays(self) -> list[str]:
        return ["fbank"] if self._has_features else []

    def prepare(self, export: Export) -> None:
        super().prepare(export)
        self._has_features = _has_icefalls_fbank(export)
        if not self._has_features:
            export.note(
                "the cuts have no features, so train with --on-the-fly-feats true. The step "
                "`fbank: {high_freq: -400}` stores those that icefall's models take."
            )

    def write_beside(
        self, export: Export, folder: Path, clip: Clip, sample: dict[str, Any]
    ) -> None:
        if not self._has_features:
            return
        content = io.BytesIO()
        np.save(content, lhotse_fbank.rescale(sample["fbank"]))
        name = f"fbank/{clip.name}.npy"
        if not export.reuse(name, xxh3_128_hexdigest(content.getvalue())):
            (folder / "fbank").mkdir(exist_ok=True)
            (folder / name).write_bytes(content.getvalue())

    def write(self, export: Export, folder: Path) -> None:
        super().write(export, folder)
        lhotse_fbank.remove_statistic(folder)
        training = [clip for each in export.training_splits for clip in self._lists[each]]
        outside = sum(not _LEAST_SECONDS <= clip.duration <= _MOST_SECONDS for clip in training)
        if outside:
            export.note(
                f"{outside:,} of the {len(training):,} training clips are not {_LEAST_SECONDS} to "
                f"{_MOST_SECONDS} s long. icefall skips those, unless you change "
                "remove_short_and_long_utt in its train.py."
            )

    def write_list(self, export: Export, folder: Path, split: str, clips: list[Clip]) -> list[Path]:
        path = folder / _cuts_name(split)
        with gzip.GzipFile(path, "xb", mtime=0) as file:
            file.writelines(json_line(self._make_cut(export, clip)) for clip in clips)
        return [path]

    def next_command(self, export: Export) -> str:
        split = (export.training_splits or list(self._lists))[0]
        cuts = export.output / _cuts_name(split)
        return shlex.join(["python", "local/validate_manifest.py", str(cuts)])

    def _make_cut(self, export: Export, clip: Clip) -> dict[str, Any]:
        span = {"start": 0, "duration": clip.duration}
        whole = {"id": clip.name, **span, "channel": 0}
        supervision = whole | {"recording_id": clip.name, "text": clip.text}
        for attribute, field in SUPERVISION_FIELDS.items():
            if clip.fields.get(field) not in (None, ""):
                supervision.setdefault(attribute, str(clip.fields[field]))
        # Lhotse takes some mappings for its own manifests.
        supervision["custom"] = {
            "source_id" if name == "id" else name: value
            for name, value in clip.fields.items()
            if name not in _NOT_CUSTOM and not isinstance(value, dict | None)
        }
        recording = {
            "id": clip.name,
            "sources": [
                {"type": "file", "channels": [0], "source": str(export.output / clip.path)}
            ],
            "sampling_rate": _RATE,
            "num_samples": clip.length,
            "duration": clip.duration,
            "channel_ids": [0],
        }
        cut = whole | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}
        if self._has_features:
            cut["features"] = span | {
                "type": "kaldi-fbank",
                "num_frames": (clip.length + _HOP // 2) // _HOP,
                "num_features": _BINS,
                "frame_shift": _HOP / _RATE,
                "sampling_rate": _RATE,
                "storage_type": "numpy_files",
                "storage_path": str(export.output / "fbank"),
                "storage_key": f"{clip.name}.npy",
                "recording_id": clip.name,
                "channels": 0,
            }
        return cut


def _cuts_name(split: str) -> str:
    return f"cuts_{split}.jsonl.gz"


def _has_icefalls_fbank(export: Export) -> bool:
    """Tell whether every clip has the features of a plain `Fbank()`, which icefall decodes with."""
    index = export.dataset.index
    if "fbank" not in export.stored_fields or "fbank_len" not in index.column_names:
        return False
    settings = lhotse_fbank.step_settings(export.dataset)
    is_whole = bool(settings) and not index["fbank_len"].null_count
    return is_whole and all(map(lhotse_fbank.is_lhotses_default, settings))
