"""A dataset's index.parquet, or the rows of it that a split and `where` select.

A small index is held as a table. A large one is read a few columns and rows at a time.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from speechbuild.dataset.arrow import booleans_of
from speechbuild.dataset.format import INDEX
from speechbuild.dataset.selection import require_name, select_rows
from speechbuild.dataset.store import Store
from speechbuild.errors import DatasetError

_LARGEST_HELD = 1 << 26
_GROUPS_PER_READ = 16
# No field has this name.
_NUMBER = "row number"


class Index:
    """Reads the selected rows of an index. It holds no open file, so it pickles and forks."""

    def __init__(
        self, store: Store, description: dict[str, Any], split: str | None, where: Any
    ) -> None:
        self._store = store
        self._fingerprint = description["fingerprint"]
        self._table: pa.Table | None = None
        self._null_counts: dict[str, int] = {}
        #: The number of the row group that `read_row` last read, and what it read of it.
        self._last_group: tuple[int, pa.Table] | None = None
        self._metadata: Any = None
        with self._explaining_damage():
            self._source, size = self._locate()
            with self._open() as file:
                self._metadata, self.schema = file.metadata, file.schema_arrow
        groups = range(self._metadata.num_row_groups)
        #: The first row of each row group in the file, and then the number of rows.
        self._starts = np.cumsum([0, *(self._metadata.row_group(at).num_rows for at in groups)])
        self._select(self._rows_in(description, split))
        self.is_small = size <= _LARGEST_HELD
        if self.is_small:
            table = self.read_table()
            self._table = table if where is None else select_rows(table, where)
            self._source = None
        elif where is not None:
            self._select(self._rows_where(where))

    def __len__(self) -> int:
        return int(self._selected_before[-1]) if self._table is None else len(self._table)

    def read_table(self) -> pa.Table:
        """Return all columns. They are then kept, and every other method uses them."""
        if self._table is None:
            self._table = self.read_columns(self.schema.names)
        return self._table

    def read_columns(self, names: Sequence[str]) -> pa.Table:
        """Return some columns whole."""
        return pa.concat_tables(self.scan(names))

    def scan(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Yield some columns, a stretch of rows at a time."""
        if self._table is not None:
            yield self._table.select(names)
            return
        groups = np.flatnonzero(np.diff(self._selected_before)).tolist()
        with self._explaining_damage(), self._open() as file:
            for first in range(0, len(groups), _GROUPS_PER_READ):
                yield self._read_groups(file, groups[first : first + _GROUPS_PER_READ], names)

    def read_row(self, number: int, names: Sequence[str]) -> dict[str, Any]:
        """Return some columns of one row."""
        table = self._table
        if table is None:
            group = int(self._selected_before.searchsorted(number, "right")) - 1
            last_group, table = self._last_group or (None, None)
            if table is None or last_group != group or table.column_names != list(names):
                with self._explaining_damage(), self._open() as file:
                    table = self._read_groups(file, [group], names)
                self._last_group = group, table
            number -= int(self._selected_before[group])
        return {name: table[name][number].as_py() for name in names}

    def read_numbers(self, name: str) -> NDArray[Any]:
        """Return a column of numbers that has no nulls."""
        numbers, first = np.empty(len(self), self.schema.field(name).type.to_pandas_dtype()), 0
        for table in self.scan([name]):
            numbers[first : first + len(table)] = table[name]
            first += len(table)
        return numbers

    def read_codes(self, name: str) -> tuple[list[Any], NDArray[np.integer]]:
        """Return a column's distinct values as they first appear, and the number of each row's."""
        values: dict[Any, int] = {}
        parts = [np.zeros(0, np.uint8)]
        for table in self.scan([name]):
            encoded = table[name].combine_chunks().dictionary_encode("encode")
            own = [values.setdefault(each, len(values)) for each in encoded.dictionary.to_pylist()]
            codes = np.array(own, np.min_scalar_type(len(values)))
            parts.append(codes[np.asarray(encoded.indices)])
        return list(values), np.concatenate(parts)

    def count_nulls(self, name: str) -> int:
        if name not in self._null_counts:
            is_full = self._table is None and self._is_stated_full(name)
            tables = () if is_full else self.scan([name])
            self._null_counts[name] = sum(table[name].null_count for table in tables)
        return self._null_counts[name]

    def _is_stated_full(self, name: str) -> bool:
        """Return whether the file's own statistics show that a plain column has no nulls."""
        column = self.schema.get_field_index(name)
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        stated = (group.column(column).statistics for group in groups)
        return all(each and each.has_null_count and not each.null_count for each in stated)

    def _locate(self) -> tuple[Any, int]:
        """Return the file's path, or its content if it is at a URL, and its size."""
        place = self._store.locate(INDEX)
        if isinstance(place, Path):
            return os.fsencode(place), place.stat().st_size
        # In Arrow's own memory: its threads can release Python's as that exits, and abort it.
        sink = pa.BufferOutputStream()
        size = sink.write(self._store.read(INDEX))
        return sink.getvalue(), size

    @contextmanager
    def _open(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        """Open the file, and raise DatasetError if the dataset has been rebuilt."""
        if not isinstance(self._source, bytes):
            yield pyarrow.parquet.ParquetFile(
                pa.BufferReader(self._source), metadata=self._metadata
            )
            return
        with pa.OSFile(self._source) as stream:
            self._store.refuse_rebuilt(self._fingerprint)
            yield pyarrow.parquet.ParquetFile(stream, metadata=self._metadata)

    def _read_groups(
        self, file: pyarrow.parquet.ParquetFile, groups: list[int], names: Sequence[str]
    ) -> pa.Table:
        """Return the selected rows of some row groups."""
        # Parquet takes a name with a dot for a path, and so may read more columns than these.
        table = file.read_row_groups(groups, columns=list(names)).select(names)
        stretches = (slice(*self._starts[group : group + 2]) for group in groups)
        is_selected = np.concatenate([self._is_selected[each] for each in stretches])
        return table if is_selected.all() else table.filter(booleans_of(is_selected))

    def _select(self, is_selected: NDArray[np.bool_]) -> None:
        self._is_selected = is_selected
        counts = map(np.count_nonzero, np.split(is_selected, self._starts[1:-1]))
        #: The number of selected rows before each row group, and then in all.
        self._selected_before = np.cumsum([0, *counts])

    def _rows_in(self, description: dict[str, Any], split: str | None) -> NDArray[np.bool_]:
        """Return which rows are in a split. The index lists the shards' samples in order."""
        shards = description["shards"]
        is_wanted = np.array([split in (None, shard["split"]) for shard in shards], bool)
        is_selected = np.repeat(is_wanted, [shard["count"] for shard in shards])
        if len(is_selected) != self._starts[-1]:
            raise DatasetError(
                f"{self._store.location}/{INDEX} has {self._starts[-1]:,} rows, and the shards "
                f"have {len(is_selected):,} samples"
            )
        return is_selected

    def _rows_where(self, where: Any) -> NDArray[np.bool_]:
        """Return which rows of the file are selected now, and pass `where` too."""
        tables = self.scan(self.schema.names)
        if isinstance(where, Mapping):
            names = [require_name(self.schema.names, name, "where") for name in where]
            tables = iter([self.read_columns(names or ["duration"])])
        passes, first = np.zeros(len(self), bool), 0
        for table in tables:
            numbered = table.append_column(_NUMBER, pa.array(np.arange(len(table)) + first))
            passes[np.asarray(select_rows(numbered, where)[_NUMBER])] = True
            first += len(table)
        is_selected = self._is_selected.copy()
        is_selected[self._is_selected] = passes
        return is_selected

    @contextmanager
    def _explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise DatasetError(f"{self._store.location}/{INDEX} cannot be read: {error}") from None
