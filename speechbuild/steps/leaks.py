"""Drops from train the audio that is also in a held-out split.

This follows the last step, since a filter may decide which split keeps a row. It comes before the
dataset's statistics, which must not count what does not ship.
"""

from collections import defaultdict

import numpy as np

from speechbuild.cache import files
from speechbuild.dataset.format import sample_key
from speechbuild.job.run import Run
from speechbuild.sources.partition_manifest import load_manifest
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import Digests, digests_of
from speechbuild.steps.records import last_manifest
from speechbuild.steps.twins import Numbers, find_twins


def held_out_twins(digests: Digests) -> Numbers:
    """Return, for each sample, the held-out sample of which it is a copy in train, or -1."""
    training, held_out = np.flatnonzero(digests["trains"]), np.flatnonzero(~digests["trains"])
    found = find_twins(digests[training], digests[held_out])
    twins = np.full(len(digests), -1)
    twins[training[found >= 0]] = held_out[found[found >= 0]]
    return twins


def find_copies(run: Run) -> None:
    """List each partition's copies of held-out audio. Only one partition's rows are held."""
    tables = [digests_of(_rows_with_audio(run, partition)) for partition in run.partitions]
    starts = np.cumsum([0, *map(len, tables)])
    digests = np.concatenate(tables)
    # By key, so that the same twin is named for any number of partitions.
    order = np.argsort(digests["key"], kind="stable")
    twins = held_out_twins(digests[order])
    pairs = dict(zip(order[twins >= 0].tolist(), order[twins[twins >= 0]].tolist(), strict=True))
    wanted: dict[int, list[int]] = defaultdict(list)
    for number in {*pairs, *pairs.values()}:
        wanted[int(np.searchsorted(starts, number, "right")) - 1].append(number)
    names = {}
    for partition, numbers in wanted.items():
        rows = _rows_with_audio(run, partition)
        for number in numbers:
            row = rows[number - starts[partition]]
            names[number] = row.source, row.id, row.split
    for partition, numbers in wanted.items():
        copies = {
            sample_key(*names[number][:2]): names[pairs[number]]
            for number in numbers
            if number in pairs
        }
        files.save(run.paths.copies(partition), copies)
    files.save(run.paths.partitions_with_copies, sorted(wanted))


def copies_in(run: Run, partition: int) -> dict[str, tuple[str, str, str]]:
    """Return the keys of a partition's copies, each with the source, id and split of its twin."""
    if not run.job.drops_leaks:
        return {}
    if partition not in files.load(run.paths.partitions_with_copies, list[int]):
        return {}
    return files.load(run.paths.copies(partition), dict[str, tuple[str, str, str]])


def _rows_with_audio(run: Run, partition: int) -> list[Row]:
    rows = load_manifest(last_manifest(run, partition)).rows
    return [row for row in rows if "audio" in row.blobs]
