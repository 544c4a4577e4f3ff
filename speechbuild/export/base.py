"""What the exporters share."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild.dataset import format
from speechbuild.dataset.hub import forms_of
from speechbuild.dataset.reader import Dataset

Rows = NDArray[np.intp]
_PLACE = ("id", "key", "source", "split", "shard", "members")


class Record(NamedTuple):
    #: With `key`, `source`, `split` and the numbers that the reader gives.
    scalars: dict[str, Any]
    arrays: dict[str, Any]
    #: FLAC files, by field.
    audio: dict[str, bytes]


class Exporter:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.forms = forms_of(dataset.path, dataset.info)
        steps = dataset.info["provenance"]["steps"]
        self.caveats: list[str] = [note for step in steps for note in step.get("notes", ())]
        #: For the user, in order and each once.
        self.notes: dict[str, None] = dict.fromkeys(self.caveats)

    def write(self, folder: Path, report: Callable[[int, int], None]) -> None:
        self._report, self._done = report, 0
        self._copy_description(folder)
        splits = self.dataset.index["split"].to_numpy()
        for split in self.dataset.info["splits"]:
            # As many parts as it has shards, but within one sample of each other.
            rows = np.flatnonzero(splits == split)
            shards = sum(shard["split"] == split for shard in self.dataset.info["shards"])
            self.write_split(folder, split, np.array_split(rows, shards))

    def write_split(self, folder: Path, split: str, parts: list[Rows]) -> None:
        raise NotImplementedError

    def records(self, rows: Iterable[int], *, with_arrays: bool = True) -> Iterator[Record]:
        dataset = self.dataset
        for number in map(int, rows):
            row = {name: dataset.index[name][number].as_py() for name in _PLACE}
            shard, members = row.pop("shard"), row.pop("members")
            wanted = [each for each in members if with_arrays or not each["name"].endswith(".npy")]
            with dataset._reading(shard, row["id"]):
                parts = dataset._read_spans(shard, [(at["offset"], at["size"]) for at in wanted])
                files = dict(zip((each["name"] for each in wanted), parts, strict=True))
                audio = {
                    field: files.pop(form.member)
                    for field, form in self.forms.items()
                    if form.dimensions is None and form.member in files
                }
                scalars = dataset._decode(row, files.items())
            arrays = {name: scalars.pop(name) for name in self.forms if f"{name}.npy" in files}
            yield Record(scalars, arrays, audio)
            self._done += 1
            self._report(self._done, len(dataset))

    def renamed(self, name: str, taken: Collection[str]) -> str:
        """A field's name in a format in which those that are taken have a meaning."""
        if name not in taken:
            return name
        other = self.unused(f"source_{name}", taken)
        self.notes[f"{name!r} has another meaning in this format, so it is called {other!r}"] = None
        return other

    def unused(self, name: str, taken: Collection[str] = ()) -> str:
        """Return the name, with underscores added until no field has it."""
        while name in taken or name in self.forms or name in self.dataset.index.column_names:
            name += "_"
        return name

    def _copy_description(self, folder: Path) -> None:
        """Copy dataset.json and the statistics' files, which an exporter may then rewrite."""
        shutil.copyfile(self.dataset.path / format.DESCRIPTION, folder / format.DESCRIPTION)
        for name in self.dataset.info.get("files", ()):
            if name.startswith(f"{format.STATISTICS}/"):
                (folder / format.STATISTICS).mkdir(exist_ok=True)
                shutil.copyfile(self.dataset.path / name, folder / name)
