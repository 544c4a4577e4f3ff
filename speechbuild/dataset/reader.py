"""Random access to a built dataset, through its index."""

import operator
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, SupportsIndex, overload

from speechbuild.dataset.format import INDEX, SHARDS, member_names
from speechbuild.dataset.numbers import ScalarNumbering
from speechbuild.dataset.sample import PlayableSample
from speechbuild.dataset.shard_files import JSON_PART, file_of
from speechbuild.dataset.shard_reader import SampleDict, SampleLocation, ShardReader
from speechbuild.dataset.store import LocalStore, open_store
from speechbuild.errors import DatasetError, suggest

# Only a tar's padding and a header lie between a sample's members, so one read takes them all.
_MAX_GAP = 4096


class DatasetReader:
    """A built dataset as a sequence of samples: a `Dataset` without the methods that batch.

    Transforms and exporters are given one. It holds no open file, so loader workers can share it.
    """

    def __init__(
        self, path: str | os.PathLike[str], split: str | None = None, *, where: Any = None
    ) -> None:
        if not isinstance(split, str | None):
            raise TypeError("`split` is one name. For several, give where={'split': [...]}.")
        self._store = open_store(path)
        self._store.refuse_half_published()
        #: The folder as a Path, or the URL as a string without its credentials.
        self.path: Any = self._store.location
        if isinstance(self._store, LocalStore):
            self.path = Path(self.path)
        self.split = split
        try:
            #: The content of dataset.json.
            self.info = self._store.read_description()
        except OSError as error:
            raise DatasetError(f"{self.path} cannot be read: {error}") from None
        if split is not None and split not in self.info["splits"]:
            hint = suggest(split, self.info["splits"])
            raise DatasetError(f"{self.path} has no samples in a split {split!r}. {hint}")
        #: A pyarrow table with one row per sample, in the order of this sequence.
        self.index = self._read_index(where)
        #: For the loader, which fetches many samples' bytes at once and decodes them later.
        self.shard_reader = ShardReader(self._store, self.info)

    @property
    def shards(self) -> list[Any]:
        """The shards' paths or URLs, as `webdataset` takes them. `where` does not apply to them.

        With `layout: by_field` these are the tars of the JSON and the text.
        """
        return [
            self._store.locate(f"{SHARDS}/{file_of(shard['name'], JSON_PART)}")
            for shard in self.info["shards"]
            if self.split in (None, shard["split"])
        ]

    @property
    def numberings(self) -> dict[str, ScalarNumbering]:
        """The numberings of scalar fields, by the field that gets the number: `speaker_id`."""
        return self.shard_reader.numberings.scalars

    @property
    def field_names(self) -> list[str]:
        """The name of every scalar, number and array that a sample may have."""
        arrays = self.info["fields"]
        bookkeeping = {"shard", "members", *(f"{name}_len" for name in arrays)}
        scalars = [name for name in self.index.column_names if name not in bookkeeping]
        return list(dict.fromkeys([*scalars, *self.numberings, *arrays]))

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[SampleDict]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        hours = self.index["duration"].to_numpy().sum() / 3600
        splits = ", ".join(sorted(self.index["split"].unique().to_pylist()))
        return (
            f"<{type(self).__name__} {self.info['name']!r}: {len(self):,} samples, {hours:,.3f} "
            f"hours; splits: {splits}; arrays: {', '.join(self.info['fields']) or 'none'}>"
        )

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self.find_rows(name))

    @overload
    def __getitem__(self, which: SupportsIndex | str) -> SampleDict: ...

    @overload
    def __getitem__(self, which: slice) -> list[SampleDict]: ...

    def __getitem__(self, which: SupportsIndex | str | slice) -> SampleDict | list[SampleDict]:
        """Return a sample by its place, its id or its key, or a list of samples for a slice.

        A sample has its JSON member, `key`, `source`, `split`, audio, arrays and numbers.
        """
        if isinstance(which, slice):
            return [self[row] for row in range(len(self))[which]]
        if isinstance(which, str):
            which = self.find_row(which)
        return PlayableSample(self.read(which))

    def find_rows(self, name: str) -> list[int]:
        """Return the rows that have this id or key. Several sources may have one id."""
        import pyarrow.compute as pc

        text = name.encode(errors="backslashreplace").decode()
        matches = pc.or_(pc.equal(self.index["id"], text), pc.equal(self.index["key"], text))
        rows: list[int] = pc.indices_nonzero(matches).to_pylist()
        return rows

    def find_row(self, name: str) -> int:
        """Return the one row that has this id or key, or raise KeyError."""
        rows = self.find_rows(name)
        if not rows:
            example = self.index["id"][0].as_py()
            raise KeyError(f"no sample has the id {name!r}. The ids look like {example!r}.")
        if len(rows) > 1:
            twins = self.index.select(["key", "source"]).take(rows).to_pylist()
            keys = " or ".join(f"{each['key']} ({each['source']})" for each in twins)
            raise KeyError(f"several sources have the id {name!r}. Give its key: {keys}.")
        return rows[0]

    def read(
        self,
        row: SupportsIndex,
        arrays: Collection[str] | None = None,
        *,
        decode_audio: bool = True,
    ) -> SampleDict:
        """Return the sample in this row of the index, with all its scalars.

        `arrays` names the audio and array fields to read, and by default all are read. Without
        `decode_audio`, each audio field is the content of its FLAC file.
        """
        row = range(len(self))[operator.index(row)]
        scalars = {name: self.index[name][row].as_py() for name in ("id", "key", "source", "split")}
        if arrays is None:
            arrays = self.info["fields"]
        wanted = {"json", *member_names(arrays)}
        ranges = {
            member["name"]: (member["offset"], member["size"])
            for member in self.index["members"][row].as_py()
            if member["name"] in wanted
        }
        location = SampleLocation(scalars["id"], self.index["shard"][row].as_py(), ranges)
        (members,) = self.shard_reader.fetch([location], _MAX_GAP)
        return self.shard_reader.decode(location.shard, scalars, members, decode_audio=decode_audio)

    def read_file(self, name: str) -> bytes:
        """Return the content of one of the dataset's files, such as `validation.json`."""
        return self._store.read(name)

    def require_fields(self, names: Iterable[str], needed_by: str) -> None:
        """Raise DatasetError if the dataset lacks one of the fields, or a sample lacks an array."""
        columns = self.index.column_names
        for name in names:
            if name in self.numberings:
                continue
            need = f"{needed_by} needs the field {name!r}"
            if name not in self.info["fields"] and name not in columns:
                raise DatasetError(f"{need}, which {self.path} lacks")
            if f"{name}_len" in columns:
                lacking = self.index[f"{name}_len"].null_count
                if lacking:
                    raise DatasetError(f"{need}, which {lacking:,} samples lack")

    def require_column(self, name: str, needed_by: str) -> Any:
        """Return a column of the index, or raise DatasetError with the nearest name."""
        from speechbuild.dataset.selection import get_column

        return get_column(self.index, name, needed_by)

    def require_statistic(self, name: str, needed_by: str) -> Any:
        """Return a statistic's value from dataset.json, or raise DatasetError if it has none."""
        value = self.info["statistics"].get(name)
        if not value:
            raise DatasetError(f"{needed_by} needs the statistic {name!r}, which {self.path} lacks")
        return value

    def _read_index(self, where: Any) -> Any:
        import pyarrow
        import pyarrow.parquet

        from speechbuild.dataset.selection import select_rows

        filters = [("split", "=", self.split)] if self.split else None
        try:
            # In Arrow's own memory: its threads can release Python's as that exits, and abort it.
            sink = pyarrow.BufferOutputStream()
            sink.write(self.read_file(INDEX))
            content = pyarrow.BufferReader(sink.getvalue())
            index = pyarrow.parquet.read_table(content, filters=filters)
        except (OSError, pyarrow.ArrowException) as error:
            raise DatasetError(f"{self.path}/{INDEX} cannot be read: {error}") from None
        if where is None:
            return index
        selected = select_rows(index, where)
        if not len(selected):
            raise DatasetError(f"no sample of {self.path} is selected by where={where!r:.200}")
        return selected
