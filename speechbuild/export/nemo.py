"""A tarred dataset for each split, laid out as by NeMo's convert_to_tarred_audio_dataset.py."""

import io
import json
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from numpy.typing import NDArray

from speechbuild.dataset import format
from speechbuild.dataset.reader import Dataset
from speechbuild.errors import RecipeError
from speechbuild.export.base import Exporter, Rows

# NeMo would cut or look for the audio by these.
_TAKEN = ("audio_filepath", "audio_filename", "shard_id", "offset", "sampling_rate")
_BUCKETS = 30


class Nemo(Exporter):
    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        if "audio" not in self.forms:
            raise RecipeError(
                f"NeMo needs audio, which {dataset.path} does not ship. Add it to `shards.fields`."
            )
        if others := [name for name in self.forms if name != "audio"]:
            self.notes[f"NeMo's tars hold audio alone, so not {', '.join(others)}"] = None
        self._speakers = _number_speakers(dataset)
        self._speaker_name = self.unused("speaker_name")

    def write(self, folder: Path, report: Callable[[int, int], None]) -> None:
        super().write(folder, report)
        path = folder / format.STATISTICS / "pitch_stats.json"
        if path.exists():
            path.write_bytes(format.encode_document(self._pitch_stats()))

    def write_split(self, folder: Path, split: str, parts: list[Rows]) -> None:
        folder /= split
        (folder / "sharded_manifests").mkdir(parents=True)
        with open(folder / "tarred_audio_manifest.json", "wb") as whole:
            for number, rows in enumerate(parts):
                lines = self._write_tar(folder / f"audio_{number}.tar", number, rows)
                (folder / f"sharded_manifests/manifest_{number}.json").write_bytes(lines)
                whole.write(lines)
        durations = self.dataset.index["duration"].to_numpy()[np.concatenate(parts)]
        (folder / "metadata.yaml").write_text(yaml.safe_dump(_metadata(parts, durations)))

    def _write_tar(self, path: Path, number: int, rows: Rows) -> bytes:
        """Gives its manifest."""
        lines = []
        with tarfile.open(path, "w") as tar:
            for scalars, _, audio in self.records(rows, with_arrays=False):
                member = tarfile.TarInfo(f"{scalars['key']}.flac")
                member.size = len(audio["audio"])
                tar.addfile(member, io.BytesIO(audio["audio"]))
                entry = {"audio_filepath": member.name, "shard_id": number} | self._entry(scalars)
                lines.append(f"{json.dumps(entry, ensure_ascii=False)}\n".encode())
        return b"".join(lines)

    def _entry(self, scalars: dict[str, Any]) -> dict[str, Any]:
        """Return a sample's fields as a NeMo manifest has them."""
        entry = {"sampling_rate": scalars["sample_rate"]}
        entry |= {self.renamed(name, _TAKEN): value for name, value in scalars.items()}
        entry["speaker"] = self._speakers[scalars["speaker"] or ""]
        entry[self._speaker_name] = scalars["speaker"]
        # A table's cell is text, and NeMo takes any text as a reason to skip the row.
        if str(entry.get("_skipme")).lower() in ("false", "0"):
            entry["_skipme"] = False
        if entry.get("_skipme"):
            self.notes["with `use_lhotse`, NeMo skips the rows that have `_skipme`"] = None
        return entry

    def _pitch_stats(self) -> dict[str, dict[str, float]]:
        """Return the pitch statistics under the numbers that the manifests give the speakers."""
        pitch = self.dataset.info["statistics"]["pitch"]
        moments = {
            str(number): pitch["speakers"][name]
            for name, number in self._speakers.items()
            if name in pitch["speakers"]
        }
        return {
            key: {"pitch_mean": each["mean"], "pitch_std": each["std"]}
            for key, each in (moments | {"default": pitch}).items()
        }


def _number_speakers(dataset: Dataset) -> dict[str, int]:
    """Return the dataset's own numbers for its speakers, or else their alphabetical places."""
    for field, _, numbers in dataset._numbers.scalars:
        if field == "speaker":
            return numbers
    names = {name or "" for name in dataset.index["speaker"].unique().to_pylist()}
    return {name: number for number, name in enumerate(sorted(names))}


def _metadata(parts: list[Rows], durations: NDArray[np.float64]) -> dict[str, Any]:
    """Its buckets hold equal amounts of audio, as those that NeMo estimates do."""
    ordered = np.sort(durations)
    totals = np.cumsum(ordered)
    edges = np.unique(
        ordered[np.searchsorted(totals, totals[-1] * np.arange(1, _BUCKETS) / _BUCKETS)]
    )
    return {
        "version": 0,
        "num_samples_per_shard": len(parts[-1]),
        "is_concatenated_manifest": False,
        "history": [],
        "dataset_config": {
            "num_shards": len(parts),
            "shuffle": True,
            "min_duration": float(ordered[0]),
            "max_duration": float(ordered[-1]),
            "sort_in_shards": False,
            "shard_manifests": True,
            "use_lhotse": True,
            "use_bucketing": True,
            "num_buckets": len(edges) + 1,
            "bucket_duration_bins": edges.tolist(),
        },
    }
