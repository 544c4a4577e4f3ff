"""`export --to lhotse`, by Lhotse's own writer."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np

from speechbuild import Export, Exporter, require_extra
from speechbuild_exports import lhotse_fbank

# A cut, or its folder, has these in its own terms.
_NOT_CUSTOM = ("id", "key", "split", "duration", "sample_rate", "text", "speaker")
# Names of files, and what Lhotse adds as it reads.
_RESERVED = ("cuts", "recording", "features", "shard_origin", "shar_epoch", "dataloading_info")
# A supervision's attributes, and the fields that they come from.
SUPERVISION_FIELDS = {"text": "text", "speaker": "speaker", "language": "lang", "gender": "gender"}


class Lhotse(Exporter):
    """Lhotse Shar, in a folder for each split."""

    name = "lhotse"

    def prepare(self, export: Export) -> None:
        require_extra("lhotse", "this export")
        from lhotse import MonoCut

        self._reserved = {*_RESERVED, *dir(MonoCut), *MonoCut.__dataclass_fields__}
        fbank_settings = lhotse_fbank.step_settings(export.dataset)
        standard_names = {"audio": "recording"}
        self._rescales_fbank = False
        if _fbank_suits_lhotse(export, fbank_settings):
            standard_names["fbank"] = "features"
            # An `fbank` that was attached is on its maker's scale, and stays so.
            self._rescales_fbank = bool(fbank_settings)
            for settings in fbank_settings:
                extractor = lhotse_fbank.describe_extractor(settings)
                export.note(f"Lhotse computes these features with {extractor}")
        #: Lhotse's name for each audio and array field.
        self._names = {
            name: standard_names.get(name) or export.field_name(name, self._reserved)
            for name in export.stored_fields
        }

    def write(self, export: Export, folder: Path) -> None:
        for split in export.dataset.info["splits"]:
            self._write_split(export, folder / split, export.parts(split))
        if self._rescales_fbank:
            lhotse_fbank.remove_statistic(folder)

    def _write_split(self, export: Export, folder: Path, parts: list[list[int]]) -> None:
        from lhotse.shar import SharWriter

        folder.mkdir()
        formats = {
            self._names[name]: "flac" if stored.dimensions is None else "numpy"
            for name, stored in export.stored_fields.items()
        }
        for number, rows in enumerate(parts):
            suffix = f".{number:06d}"
            with SharWriter(folder, formats, shard_size=None, shard_suffix=suffix) as writer:
                for sample in export.samples(rows, decode_audio=False):
                    writer.write(self._make_cut(export, sample))
        # Lhotse's gzip has the time in it, so equal cuts would make a changed file.
        for file in folder.glob("*.gz"):
            file.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()), mtime=0))

    def _make_cut(self, export: Export, sample: dict[str, Any]) -> Any:
        from lhotse import MonoCut, Recording, SupervisionSegment

        key, duration = sample["key"], sample["duration"]
        attributes = {
            attribute: str(sample[field])
            for attribute, field in SUPERVISION_FIELDS.items()
            if sample.get(field) not in (None, "")
        }
        supervision = SupervisionSegment(sample["id"], key, 0, duration, **attributes)
        # The cut's id is the key, since it names the files in a tar.
        cut = MonoCut(key, 0, duration, 0, [supervision], custom=self._custom(export, sample))
        for name in export.stored_fields:
            if isinstance(sample.get(name), bytes):
                setattr(cut, self._names[name], Recording.from_bytes(sample[name], key))
        for name in export.stored_fields:
            if isinstance(sample.get(name), np.ndarray):
                cut = self._attach_array(cut, sample, name, export.dataset.info["fields"][name])
        return cut

    def _custom(self, export: Export, sample: dict[str, Any]) -> dict[str, Any]:
        """Return the sample's scalars for which a cut has no attribute."""
        custom = {}
        for name, value in sample.items():
            if name in _NOT_CUSTOM or value is None or isinstance(value, bytes | np.ndarray):
                continue
            custom_name = export.field_name(name, self._reserved)
            if isinstance(value, dict):
                export.note(f"{name!r} is JSON text, since Lhotse takes some mappings for its own")
                value = json.dumps(value, ensure_ascii=False)
            custom[custom_name] = value
        return custom

    def _attach_array(
        self, cut: Any, sample: dict[str, Any], name: str, field: dict[str, Any]
    ) -> Any:
        """Return the cut with one of the sample's arrays. `field` is its entry in dataset.json."""
        from lhotse import Features
        from lhotse.features.io import MemoryRawWriter

        array = sample[name]
        if self._names[name] == "features":
            if self._rescales_fbank:
                array = lhotse_fbank.rescale(array)
            cut.features = Features(
                type="kaldi-fbank",
                num_frames=array.shape[0],
                num_features=array.shape[1],
                frame_shift=1 / field["rate"],
                sampling_rate=sample["sample_rate"],
                start=0,
                duration=cut.duration,
                storage_type=MemoryRawWriter.name,
                storage_path="",
                storage_key=MemoryRawWriter().write(cut.id, array),
                recording_id=cut.id,
                channels=0,
            )
            return cut
        if not field["rate"] or field["time_axis"] is None or not array.size:
            return cut.attach_tensor(self._names[name], array)
        # Lhotse loads duration / frame_shift frames along the first axis, and would lose the last.
        frames = np.ascontiguousarray(np.moveaxis(array, field["time_axis"], 0))
        return cut.attach_tensor(self._names[name], frames, cut.duration / len(frames), 0)


def _fbank_suits_lhotse(export: Export, step_settings: list[dict[str, Any]]) -> bool:
    """Return whether the dataset has an `fbank` that can be a cut's features. Note why not."""
    from lhotse.utils import compute_num_frames

    field = export.dataset.info["fields"].get("fbank")
    if not field or not field["rate"]:
        return False
    if field["time_axis"] != 0 or export.stored_fields["fbank"].dimensions != 2:
        return False
    # Lhotse works out a cut's frames from its duration, as Kaldi does without `snip_edges`.
    index = export.dataset.index
    columns = [index[name].to_pylist() for name in ("fbank_len", "duration", "sample_rate")]
    for frames, duration, sample_rate in zip(*columns, strict=True):
        if frames not in (None, compute_num_frames(duration, 1 / field["rate"], sample_rate)):
            export.note(
                "fbank's lengths are not those that Lhotse expects of features, so it is the "
                "custom field `fbank`. They are with `snip_edges: false` and audio at 16 or 24 kHz."
            )
            return False
    if not all(map(lhotse_fbank.is_log_power, step_settings)):
        export.note(
            "fbank is not the plain log mel power that Lhotse expects of features, so it is the "
            "custom field `fbank`, on Kaldi's scale"
        )
        return False
    return True
