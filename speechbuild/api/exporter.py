"""Exporters write a built dataset in another tool's format."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from speechbuild.api.plugin import Plugin
from speechbuild.dataset.format import is_training_split
from speechbuild.dataset.reader import DatasetReader
from speechbuild.digests import digest_of

if TYPE_CHECKING:
    from speechbuild.dataset.hub import StoredField


class Export:
    """One run of `speechbuild export`: the dataset, and the notes for the user."""

    def __init__(
        self,
        dataset: DatasetReader,
        report: Callable[[int, int], None] | None = None,
        *,
        output: Path = Path(),
        reuse: Callable[[str, str], bool] = lambda name, inputs: False,
    ) -> None:
        #: The whole dataset, with all its splits.
        self.dataset = dataset
        #: Where the export will be, for lists and commands that need absolute paths.
        self.output = output
        self.notes: list[str] = []
        #: The lines of left_out.jsonl.
        self.left_out: list[dict[str, str]] = []
        self._reuse = reuse
        self._report = report
        self._samples_read = 0

    @cached_property
    def stored_fields(self) -> "dict[str, StoredField]":
        """For each audio and array field: its `member`, and its `dimensions` or None for audio."""
        from speechbuild.dataset.hub import read_stored_fields

        return read_stored_fields(self.dataset.path, self.dataset.info)

    @property
    def training_splits(self) -> list[str]:
        """The splits that a trainer may learn from. Every other split is held out."""
        return sorted(filter(is_training_split, self.dataset.info["splits"]))

    def samples(
        self,
        rows: Iterable[int] | None = None,
        arrays: Collection[str] | None = None,
        *,
        decode_audio: bool = True,
    ) -> Iterator[dict[str, Any]]:
        """Yield the samples in these rows of the index, or all of them, and show the progress.

        `arrays` names the audio and array fields to read, and by default all are read. Without
        `decode_audio`, each audio field is the content of its FLAC file.
        """
        if rows is None:
            rows = range(len(self.dataset))
        for row in rows:
            yield self.dataset.read(row, arrays, decode_audio=decode_audio)
            self._samples_read += 1
            if self._report:
                self._report(self._samples_read, len(self.dataset))

    def parts(self, split: str) -> list[list[int]]:
        """Return a split's rows in as many parts as it has shards, equal to within one row."""
        import numpy as np

        rows = np.flatnonzero(self.dataset.index["split"].to_numpy() == split)
        shard_count = sum(shard["split"] == split for shard in self.dataset.info["shards"])
        return [part.tolist() for part in np.array_split(rows, shard_count)]

    def reuse(self, name: str, *inputs: Any) -> bool:
        """Keep a file of the earlier export if it was made from equal inputs, and return True.

        Otherwise return False, and the exporter must write the file. `name` is relative to the
        folder. The inputs are JSON values or bytes, and must cover all that shapes the file.
        """
        return self._reuse(name, digest_of(*inputs))

    def leave_out(self, sample: Mapping[str, Any], reason: str, detail: str) -> None:
        """Account for a sample that the export lacks. It is counted, and listed with the reason."""
        identity = {name: sample[name] for name in ("id", "source", "split")}
        self.left_out.append(identity | {"reason": reason, "detail": detail})

    def note(self, text: str) -> None:
        """Tell the user something when the export ends. A repeated note is shown once."""
        if text not in self.notes:
            self.notes.append(text)

    def field_name(self, name: str, reserved: Collection[str]) -> str:
        """Return a field's name in a format: `source_NAME`, with a note, if it is reserved."""
        if name not in reserved:
            return name
        other = self.unused_name(f"source_{name}", reserved)
        self.note(f"{name!r} has another meaning in this format, so it is called {other!r}")
        return other

    def unused_name(self, name: str, reserved: Collection[str] = ()) -> str:
        """Return the name, with underscores added until no field has it and it is not reserved."""
        taken = {*reserved, *self.dataset.info["fields"], *self.dataset.index.column_names}
        while name in taken:
            name += "_"
        return name


class Exporter(Plugin):
    """Define `write`. `export --to NAME` runs the exporter, and `--set` gives its settings."""

    #: Where to run `next_command`, as in "your clone of F5-TTS".
    run_in: ClassVar[str] = ""

    def prepare(self, export: Export) -> None:
        """Raise RecipeError if the dataset cannot be exported. Keep any state in `self._name`.

        This is called before the dataset is verified, which can take long.
        """

    def write(self, export: Export, folder: Path) -> None:
        """Write the export into `folder`, whose files go to the output once this returns.

        The folder already has copies of dataset.json and `statistics/`, which may be changed.
        """
        raise NotImplementedError

    def next_command(self, export: Export) -> str | None:
        """Return the shell command that takes up the export. This is called after `write`."""
        return None

    def data_files(self, export: Export) -> Mapping[str, str]:
        """Return a glob for each split's files, if Hugging Face's `datasets` can load the export.

        The export then gets a README.md, which tells `datasets` of the splits.
        """
        return {}
