"""Random access to a built dataset, through its index."""

import operator
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, SupportsIndex, overload

from speechbuild.dataset.format import SHARDS, member_names
from speechbuild.dataset.numbers import ScalarNumbering
from speechbuild.dataset.sample import PlayableSample
from speechbuild.dataset.shard_files import BY_FIELD, files_of
from speechbuild.dataset.shard_reader import SampleDict, SampleLocation, ShardReader
from speechbuild.dataset.store import LocalStore, open_store
from speechbuild.errors import DatasetError, suggest

# Only a tar's padding and a header lie between a sample's members, so one read takes them all.
_MAX_GAP = 4096
_READ_FOR_A_SAMPLE = ("id", "key", "source", "split", "shard", "members")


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
        # Here, since `import speechbuild` should not import pyarrow.
        from speechbuild.dataset.index import Index

        #: For the loader, which reads only the columns that it needs.
        self.index_reader = Index(self._store, self.info, split, where)
        if not len(self):
            raise DatasetError(f"no sample of {self.path} is selected by where={where!r:.200}")
        #: For the loader, which fetches many samples' bytes at once and decodes them later.
        self.shard_reader = ShardReader(self._store, self.info)

    @property
    def index(self) -> Any:
        """A pyarrow table with one row per sample, in the order of this sequence.

        A large index is read on first use. `require_column` and `scan_index` take less memory.
        """
        return self.index_reader.read_table()

    @property
    def column_names(self) -> list[str]:
        """The names of the index's columns."""
        return list(self.index_reader.schema.names)

    @property
    def shards(self) -> list[Any]:
        """The shards' paths or URLs, as `webdataset` takes them. `where` does not apply to them.

        Raises DatasetError with `layout: by_field`, where no one file has a whole sample.
        """
        if self.info.get("layout") == BY_FIELD:
            raise DatasetError(
                f"{self.path} has a tar for each field, so no one file holds a whole sample. "
                "`shard_files` lists each shard's tars, and the dataset's card joins them."
            )
        return [file for (file,) in self.shard_files]

    @property
    def shard_files(self) -> list[list[Any]]:
        """For each shard, the paths or URLs of its files: one, or a tar for each field."""
        return [
            [self._store.locate(f"{SHARDS}/{file['name']}") for file in files_of(shard)]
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
        scalars = [name for name in self.column_names if name not in bookkeeping]
        return list(dict.fromkeys([*scalars, *self.numberings, *arrays]))

    def __len__(self) -> int:
        return len(self.index_reader)

    def __iter__(self) -> Iterator[SampleDict]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        hours = self.index_reader.read_numbers("duration").sum() / 3600
        splits = ", ".join(sorted(self.index_reader.read_codes("split")[0]))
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
        rows, first = [], 0
        for table in self.scan_index("id", "key"):
            matches = pc.or_(pc.equal(table["id"], text), pc.equal(table["key"], text))
            rows += [first + row for row in pc.indices_nonzero(matches).to_pylist()]
            first += len(table)
        return rows

    def find_row(self, name: str) -> int:
        """Return the one row that has this id or key, or raise KeyError."""
        rows = self.find_rows(name)
        if not rows:
            example = self.index_reader.read_row(0, ["id"])["id"]
            raise KeyError(f"no sample has the id {name!r}. The ids look like {example!r}.")
        if len(rows) > 1:
            twins = (self.index_reader.read_row(row, ["key", "source"]) for row in rows)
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
        scalars = self.index_reader.read_row(row, _READ_FOR_A_SAMPLE)
        if arrays is None:
            arrays = self.info["fields"]
        wanted = {"json", *member_names(arrays)}
        ranges = {
            member["name"]: (member["offset"], member["size"])
            for member in scalars.pop("members")
            if member["name"] in wanted
        }
        location = SampleLocation(scalars["id"], scalars.pop("shard"), ranges)
        (members,) = self.shard_reader.fetch([location], _MAX_GAP)
        return self.shard_reader.decode(location.shard, scalars, members, decode_audio=decode_audio)

    def read_file(self, name: str) -> bytes:
        """Return the content of one of the dataset's files, such as `validation.json`."""
        return self._store.read(name)

    def require_fields(self, names: Iterable[str], needed_by: str) -> None:
        """Raise DatasetError if the dataset lacks one of the fields, or a sample lacks an array."""
        columns = self.column_names
        for name in names:
            if name in self.numberings:
                continue
            need = f"{needed_by} needs the field {name!r}"
            if name not in self.info["fields"] and name not in columns:
                raise DatasetError(f"{need}, which {self.path} lacks")
            if f"{name}_len" in columns:
                lacking = self.index_reader.count_nulls(f"{name}_len")
                if lacking:
                    raise DatasetError(f"{need}, which {lacking:,} samples lack")

    def require_column(self, name: str, needed_by: str) -> Any:
        """Return a column of the index, or raise DatasetError with the nearest name."""
        from speechbuild.dataset.selection import require_name

        require_name(self.column_names, name, needed_by)
        return self.index_reader.read_columns([name])[name]

    def scan_index(self, *columns: str) -> Iterator[Any]:
        """Yield some columns of the index as pyarrow tables, a stretch of rows at a time."""
        return self.index_reader.scan(columns)

    def require_statistic(self, name: str, needed_by: str) -> Any:
        """Return a statistic's value from dataset.json, or raise DatasetError if it has none."""
        value = self.info["statistics"].get(name)
        if not value:
            raise DatasetError(f"{needed_by} needs the statistic {name!r}, which {self.path} lacks")
        return value
