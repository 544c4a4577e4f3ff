"""Lhotse Shar, a folder for each split, by Lhotse's own writer."""

import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from speechbuild.dataset import format
from speechbuild.dataset.reader import Dataset
from speechbuild.errors import RecipeError
from speechbuild.export import lhotse_fbank
from speechbuild.export.base import Exporter, Record, Rows

# A cut, or its folder, has these in its own terms.
_BUILT_IN = ("id", "key", "split", "duration", "sample_rate", "text", "speaker")
# Names of files, and what Lhotse adds as it reads.
_TAKEN = ("cuts", "recording", "features", "shard_origin", "shar_epoch", "dataloading_info")
# A supervision's attributes, and the fields that they come from.
_SUPERVISED = {"text": "text", "speaker": "speaker", "language": "lang", "gender": "gender"}


class Lhotse(Exporter):
    def __init__(self, dataset: Dataset) -> None:
        if find_spec("lhotse") is None:
            raise RecipeError("this needs an extra. Run: pip install 'speechbuild[lhotse]'")
        from lhotse import MonoCut

        super().__init__(dataset)
        self._taken = {*_TAKEN, *dir(MonoCut), *MonoCut.__dataclass_fields__}
        steps = dataset.info["provenance"]["steps"]
        fbank_steps = [step["settings"] for step in steps if step["name"] == "fbank"]
        own = {"audio": "recording"}
        #: False too for an `fbank` that was attached, whose scale is its maker's.
        self._rescales = False
        if self._is_on_its_grid() and self._is_log_power(fbank_steps):
            own["fbank"], self._rescales = "features", bool(fbank_steps)
            for extractor in map(lhotse_fbank.describe_extractor, fbank_steps):
                self.notes[f"Lhotse computes these features with {extractor}"] = None
        self._names = {
            name: own.get(name) or self.renamed(name, self._taken) for name in self.forms
        }

    def write(self, folder: Path, report: Callable[[int, int], None]) -> None:
        super().write(folder, report)
        if self._rescales:
            # Those means are on Kaldi's scale, and would normalise these features wrongly.
            description = json.loads((folder / format.DESCRIPTION).read_bytes())
            description["statistics"].pop("fbank", None)
            (folder / format.DESCRIPTION).write_bytes(format.encode_document(description))

    def write_split(self, folder: Path, split: str, parts: list[Rows]) -> None:
        from lhotse.shar import SharWriter

        (folder / split).mkdir()
        fields = {
            self._names[name]: "flac" if form.dimensions is None else "numpy"
            for name, form in self.forms.items()
        }
        for number, rows in enumerate(parts):
            suffix = f".{number:06d}"
            with SharWriter(folder / split, fields, shard_size=None, shard_suffix=suffix) as writer:
                for record in self.records(rows):
                    writer.write(self._cut(record))

    def _is_on_its_grid(self) -> bool:
        """Lhotse works out a cut's frames from its duration, as Kaldi does without `snip_edges`."""
        from lhotse.utils import compute_num_frames

        field, index = self.dataset.info["fields"].get("fbank"), self.dataset.index
        if not (field and field["rate"] and (field["time_axis"], self.forms["fbank"][1]) == (0, 2)):
            return False
        columns = (index[name].to_pylist() for name in ("fbank_len", "duration", "sample_rate"))
        if all(
            frames in (None, compute_num_frames(duration, 1 / field["rate"], rate))
            for frames, duration, rate in zip(*columns, strict=True)
        ):
            return True
        self.notes[
            "fbank's lengths are not those that Lhotse expects of features, so it is the custom "
            "field `fbank`. They are with `snip_edges: false` and audio at 16 or 24 kHz."
        ] = None
        return False

    def _is_log_power(self, fbank_steps: list[dict[str, Any]]) -> bool:
        if all(map(lhotse_fbank.is_log_power, fbank_steps)):
            return True
        self.notes[
            "fbank is not the plain log mel power that Lhotse expects of features, so it is the "
            "custom field `fbank`, on Kaldi's scale"
        ] = None
        return False

    def _cut(self, record: Record) -> Any:
        from lhotse import MonoCut, Recording, SupervisionSegment

        # Its id is the key, since it names the files in a tar.
        scalars, key, duration = record.scalars, record.scalars["key"], record.scalars["duration"]
        texts = {
            theirs: str(scalars[ours])
            for theirs, ours in _SUPERVISED.items()
            if scalars.get(ours) not in (None, "")
        }
        custom = {
            self.renamed(name, self._taken): self._plain(name, value)
            for name, value in scalars.items()
            if name not in _BUILT_IN and value is not None
        }
        supervision = SupervisionSegment(scalars["id"], key, 0, duration, **texts)
        cut = MonoCut(key, 0, duration, 0, [supervision], custom=custom)
        for name, content in record.audio.items():
            setattr(cut, self._names[name], Recording.from_bytes(content, key))
        for name, array in record.arrays.items():
            cut = self._with_array(cut, name, array, scalars["sample_rate"])
        return cut

    def _plain(self, name: str, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        self.notes[f"{name!r} is JSON text, since Lhotse takes some mappings for its own"] = None
        return json.dumps(value, ensure_ascii=False)

    def _with_array(self, cut: Any, name: str, array: Any, sample_rate: int) -> Any:
        from lhotse import Features
        from lhotse.features.io import MemoryRawWriter

        field = self.dataset.info["fields"][name]
        if self._names[name] == "features":
            if self._rescales:
                array = lhotse_fbank.rescale(array)
            stored = MemoryRawWriter.name, "", MemoryRawWriter().write(cut.id, array)
            timing = 1 / field["rate"], sample_rate, 0, cut.duration
            cut.features = Features("kaldi-fbank", *array.shape, *timing, *stored, cut.id, 0)
            return cut
        if not field["rate"] or field["time_axis"] is None or not array.size:
            return cut.attach_tensor(self._names[name], array)
        # Lhotse loads duration / frame_shift frames along the first axis, and would lose the last.
        frames = np.ascontiguousarray(np.moveaxis(array, field["time_axis"], 0))
        return cut.attach_tensor(self._names[name], frames, cut.duration / len(frames), 0)
