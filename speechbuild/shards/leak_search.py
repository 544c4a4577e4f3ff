"""Searches the partitions' tables for the clips in train whose audio is also held out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from speechbuild.cache import files
from speechbuild.dataset.format import sample_key
from speechbuild.grouping import in_groups
from speechbuild.job.run import Run
from speechbuild.shards.tables import Table, table_file
from speechbuild.sources.sample_digests import Digests, digests_of
from speechbuild.steps.leaks import Copies
from speechbuild.steps.twins import Numbers, find_twins

#: A partition, and the number of a row in its table.
_Place = tuple[int, int]

_ROWS_AT_ONCE = 500_000


def find_copies(run: Run) -> None:
    """List each partition's copies. Only the held-out clips' digests are all held at once."""
    tables = [Table(table_file(run, partition, {})) for partition in run.partitions]
    held_out, their_places = _gather(tables, run.partitions, trains=False)
    twins: dict[_Place, _Place] = {}
    for group in in_groups(run.partitions, lambda each: tables[each].head.samples, _ROWS_AT_ONCE):
        training, places = _gather(tables, group, trains=True)
        found = find_twins(training, held_out)
        pairs = places[found >= 0].tolist(), their_places[found[found >= 0]].tolist()
        twins.update((tuple(own), tuple(twin)) for own, twin in zip(*pairs, strict=True))
    names = _names_at(tables, {*twins, *twins.values()})
    copies: dict[int, Copies] = defaultdict(dict)
    for place, twin in twins.items():
        copies[place[0]][sample_key(*names[place][:2])] = names[twin]
    for partition, own_copies in copies.items():
        files.save(run.paths.copies(partition), own_copies)
    files.save(run.paths.partitions_with_copies, sorted(copies))


def _gather(
    tables: Sequence[Table], partitions: Iterable[int], *, trains: bool
) -> tuple[Digests, Numbers]:
    """Return the digests of the training or the held-out rows, and the place of each.

    They are in the order of their keys, so that the same twin is named for any partitioning.
    """
    chosen, places = [digests_of([])], [np.zeros((0, 2), np.intp)]
    for partition in partitions:
        digests = tables[partition].read_all_digests()
        numbers = np.flatnonzero(digests["trains"] == trains)
        chosen.append(digests[numbers])
        places.append(np.column_stack([np.full(len(numbers), partition), numbers]))
    digests = np.concatenate(chosen)
    order = np.argsort(digests["key"], kind="stable")
    return digests[order], np.concatenate(places)[order]


def _names_at(
    tables: Sequence[Table], places: Iterable[_Place]
) -> dict[_Place, tuple[str, str, str]]:
    """Return the source, the id and the split of the rows at these places."""
    names, shipping = {}, defaultdict(list)
    for partition, number in places:
        head = tables[partition].head
        if number < head.samples:
            shipping[partition].append(number)
        else:
            names[partition, number] = head.dropped_last[number - head.samples]
    for partition, numbers in shipping.items():
        for number, row in zip(numbers, tables[partition].read_rows(numbers), strict=True):
            names[partition, number] = row.source, row.id, row.split
    return names
