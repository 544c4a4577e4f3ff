"""Summarises the index in one pass over a few columns, and takes a fixed number of its rows.

Rows are in the order of a hash, so the first of each split are a random choice, and one that a
small edit hardly changes. Values go to and from Arrow only in ways that do not import pandas.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet
from numpy.typing import NDArray

from speechbuild.dataset.arrow import array_of
from speechbuild.dataset.format import INDEX

GROUPS = ("split", "source", "speaker")
SAMPLED_ROWS = 4000
# Several sources may have an id.
_MAX_FOUND = 400
# Far more than the report shows.
_LONGEST_TEXT = 10_000


class IndexSummary:
    """The totals and the rows that the report shows. `wanted` are ids whose rows are needed."""

    def __init__(self, folder: Path, info: dict[str, Any], wanted: Collection[str]) -> None:
        #: For each of GROUPS, by its values.
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        with pa.OSFile(os.fsencode(folder / INDEX)) as stream:
            self._file = pyarrow.parquet.ParquetFile(stream)
            columns = [*GROUPS, "duration"]
            if wanted:
                columns.append("id")
            durations: list[NDArray[Any]] = []
            found, start = [], 0
            for batch in self._file.iter_batches(columns=columns, use_threads=False):
                durations.append(np.from_dlpack(batch["duration"]))
                self._tally(batch, durations[-1])
                if wanted:
                    hits = pyarrow.compute.is_in(batch["id"], array_of(list(wanted), pa.string()))
                    found += [
                        start + at for at in pyarrow.compute.indices_nonzero(hits).to_pylist()
                    ]
                start += len(batch)
            self.durations: NDArray[np.float64] = np.concatenate(durations)
            self.wanted_rows: list[dict[str, Any]] = self._take(found[:_MAX_FOUND]).to_pylist()
            #: Any number of the first of these rows has each split in its proportion.
            self.random_rows = self._take(_first_of_each_split(info))

    def _tally(self, batch: pa.RecordBatch, durations: NDArray[np.float64]) -> None:
        for group in GROUPS:
            encoded = batch[group].dictionary_encode(null_encoding="encode")
            numbers = np.from_dlpack(encoded.indices)
            counts, sums = np.bincount(numbers).tolist(), np.bincount(numbers, durations).tolist()
            names = encoded.dictionary.to_pylist()
            for name, count, seconds in zip(names, counts, sums, strict=True):
                self.counts[group][name] += count
                self.seconds[group][name] += seconds

    def _take(self, rows: list[int]) -> pa.Table:
        """Return the rows with these numbers, and the start of each of their texts."""
        metadata = self._file.metadata
        sizes = np.array([metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)])
        numbers, ends = np.array(rows, np.int64), np.cumsum(sizes)
        group_of_row = np.searchsorted(ends, numbers, "right")
        tables = [self._file.read_row_groups([])]
        for group in np.unique(group_of_row).tolist():
            places = numbers[group_of_row == group] - (ends[group] - sizes[group])
            table = self._file.read_row_group(group, use_threads=False)
            tables.append(_shortened(table.take(array_of(places.tolist(), pa.int64()))))
        as_asked = np.argsort(np.argsort(group_of_row, kind="stable"))
        return pa.concat_tables(tables).take(array_of(as_asked.tolist(), pa.int64()))


def _shortened(table: pa.Table) -> pa.Table:
    columns = table.columns
    for number, field in enumerate(table.schema):
        if pa.types.is_string(field.type):
            columns[number] = pyarrow.compute.utf8_slice_codeunits(
                columns[number], 0, _LONGEST_TEXT
            )
    return pa.table(columns, schema=table.schema)


def _first_of_each_split(info: dict[str, Any]) -> list[int]:
    rows: dict[str, list[int]] = defaultdict(list)
    start = 0
    for shard in info["shards"]:
        own = rows[shard["split"]]
        own += range(start, start + min(shard["count"], SAMPLED_ROWS - len(own)))
        start += shard["count"]
    ranked = sorted(
        ((rank + 0.5) / info["splits"][split]["count"], row)
        for split, own in rows.items()
        for rank, row in enumerate(own)
    )
    return [row for _, row in ranked[:SAMPLED_ROWS]]
