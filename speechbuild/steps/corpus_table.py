"""Gathers the table of a corpus step. It holds the columns that the step reads, and no others."""

import sys
from array import array
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from xxhash import xxh3_128

from speechbuild.api.corpus_step import Table
from speechbuild.audio import decode_flac
from speechbuild.cache.packs import Packs
from speechbuild.cache.records import Blob
from speechbuild.dataset.format import decode_array
from speechbuild.digests import canonical_json
from speechbuild.job.run import Run
from speechbuild.recipe.schema import Only
from speechbuild.sources.rows import Row
from speechbuild.steps.calling import fields_read_by
from speechbuild.steps.fields import has_field, identify, is_selected


class GatheredTable(NamedTuple):
    table: Table
    #: Stands for all that is in the table.
    digest: str
    #: For each row of the table: the partition that it is in.
    partitions: NDArray[np.int32]


def gather_table(run: Run, step_index: int, rows_of: Callable[[int], list[Row]]) -> GatheredTable:
    """Return the table of the rows that a step applies to, and that have the fields it needs.

    `rows_of` gives a partition's rows as they reach the step.
    """
    step, only = run.load_step(step_index), Only.model_validate(run.job.steps[step_index].only)
    columns: dict[str, list[Any]] = {name: [] for name in fields_read_by(step)}
    ids, sources, splits = list[str](), list[str](), list[str]()
    durations, partitions, needed = array("d"), array("i"), step.reads
    for partition in run.partitions:
        for row in rows_of(partition):
            if not (is_selected(row, only) and all(has_field(row, name) for name in needed)):
                continue
            ids.append(row.id)
            sources.append(sys.intern(row.source))
            splits.append(sys.intern(row.split))
            durations.append(row.duration if "audio" in row.blobs else 0.0)
            partitions.append(partition)
            for name, values in columns.items():
                values.append(_cell(row, name))
    order = sorted(range(len(ids)), key=ids.__getitem__)
    order.sort(key=sources.__getitem__)

    digest = xxh3_128()

    def ordered(values: Sequence[Any]) -> Sequence[Any]:
        cells = [values[number] for number in order]
        if not any(isinstance(cell, Blob) for cell in cells):
            digest.update(canonical_json(cells))
            return cells
        for cell in cells:
            digest.update(canonical_json([cell.digest] if isinstance(cell, Blob) else cell))
        return _StoredColumn(cells, run.cache.packs)

    table = Table(
        ids=ordered(ids),
        sources=ordered(sources),
        splits=ordered(splits),
        durations=ordered(durations),
        columns={name: ordered(columns.pop(name)) for name in list(columns)},
    )
    return GatheredTable(table, digest.hexdigest(), np.frombuffer(partitions, np.int32)[order])


def _cell(row: Row, name: str) -> Any:
    blob = row.blobs.get(name)
    if blob is None:
        return identify(row, name)
    # A million rows would otherwise each hold a copy of these strings.
    return replace(blob, pack=sys.intern(blob.pack), dtype=sys.intern(blob.dtype))


class _StoredColumn(Sequence[Any]):
    """A column of audio or arrays, each of which is read from the cache when it is indexed."""

    def __init__(self, cells: list[Any], packs: Packs) -> None:
        self._cells = cells
        self._packs = packs

    def __len__(self) -> int:
        return len(self._cells)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Any]: ...

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return _StoredColumn(self._cells[index], self._packs)
        cell = self._cells[index]
        if not isinstance(cell, Blob):
            return cell
        data = self._packs.read(cell)
        return decode_flac(data) if cell.sample_rate else decode_array(data)
