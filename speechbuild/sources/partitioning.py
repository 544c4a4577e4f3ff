"""The partition stage: divides the rows by their recordings, and writes the run's folder."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild.cache import files
from speechbuild.digests import digest_of, sorted_together
from speechbuild.job.paths import RunPaths
from speechbuild.job.plugins import PluginSetup
from speechbuild.job.run import Partition, RunSetup
from speechbuild.sources.row_table import RowTable
from speechbuild.sources.sample_digests import LISTED, save_sorted
from speechbuild.sources.scan import Scan

#: For each row whose length its source states: the row's key, and the seconds.
STATED = np.dtype([("row", "<u8"), ("seconds", "<f8")])
#: Some spans: the numbers of their recordings, and their offsets.
Spans = tuple[NDArray[np.uint64], NDArray[np.float64]]

_PARTITIONS_PER_WORKER = 4
_ROWS_PER_PARTITION, _BYTES_PER_PARTITION = 1000, 1 << 23
_SHORTEST_STRETCH_SECONDS = 30


class Capacity(NamedTuple):
    """How finely to divide the work. Luigi's time grows with the square of the number of tasks."""

    workers: int
    #: The most tasks of steps, and the most that write shards.
    step_tasks: int = 500
    shard_tasks: int = 32


def partition_rows(scan: Scan, rows: RowTable, capacity: Capacity, folder: Path) -> None:
    """Write a run of these rows into a folder, from which `open_run` can open it."""
    recipe, ancestor, paths = scan.recipe, scan.settled.ancestor, RunPaths(folder)
    count = _partition_count(rows, len(scan.job.steps), capacity)
    partitioner = Partitioner(lambda: map(_spans_of, rows.numbers()), count)
    groups = _describe_groups(rows, partitioner)
    # A partition that is empty now may get pieces after a cut.
    order = list(range(count)) if scan.job.repartition_at else _largest_first(groups)
    _write_partitions(paths, rows, partitioner, order)
    setup = RunSetup(
        identity=scan.identity_with(rows),
        job=scan.job,
        plugins=PluginSetup.of(recipe),
        output=str(recipe.output),
        cache=str(recipe.cache),
        gpus=scan.settled.gpus,
        partitions=[groups[group] for group in order],
        chained_partitions=(len(order) // capacity.workers - 1) * capacity.workers,
        totals=dict(rows.totals),
        faulty=dict(rows.faulty),
        shard_tasks=capacity.shard_tasks,
        extends=str(ancestor.file) if ancestor and not ancestor.is_own else None,
        accept_changes=recipe.accept_changes,
        renumber=recipe.renumber,
        is_trial=recipe.is_trial,
        is_dry_run=scan.cache.read_only,
    )
    files.save(paths.rejected, rows.rejected)
    files.save(paths.expected_decisions, rows.expected_decisions)
    save_sorted(paths.listed, rows.row_digests(), LISTED, len(rows) + len(rows.withheld))
    files.save(paths.inherited, ancestor.statistics if ancestor else {})
    files.save(paths.setup, setup, private=True)


class Partitioner:
    """Gives each span its partition.

    A recording's spans stay together, unless they would fill more than two partitions. The
    recording is then divided into equal stretches of time, which go to different partitions. The
    stretches are few, since an MP3 is decoded from its start for each one.
    """

    def __init__(self, read_spans: Callable[[], Iterable[Spans]], count: int) -> None:
        """`read_spans` goes through all the spans, some at a time."""
        self.count = count
        ordered = sorted_together(recordings for recordings, _ in read_spans())
        # These include every recording that has more spans than one partition's share.
        self._large = np.unique(ordered[:: max(len(ordered) // count, 1)])
        spans = ordered.searchsorted(self._large, "right") - ordered.searchsorted(self._large)
        shares = spans * count / (2 * max(len(ordered), 1))
        del ordered
        self._extents = np.zeros(len(self._large))
        for recordings, offsets in read_spans():
            own, owners = self._among_large(recordings)
            np.maximum.at(self._extents, owners, offsets[own])
        wanted = np.minimum(shares, self._extents / _SHORTEST_STRETCH_SECONDS)
        # A power of two seldom changes as a corpus grows.
        self._stretches = 2 ** np.ceil(np.log2(np.maximum(wanted, 1)))

    def assign(
        self, recordings: NDArray[np.uint64], offsets: NDArray[np.float64]
    ) -> NDArray[np.int64]:
        """Return the partition of each of these spans."""
        partitions = (recordings % self.count).astype(np.int64)
        own, owners = self._among_large(recordings)
        stretch = offsets[own] * self._stretches[owners] // (self._extents[owners] + 1)
        partitions[own] += stretch.astype(np.int64)
        return partitions % self.count

    def _among_large(self, recordings: NDArray[np.uint64]) -> tuple[NDArray[np.intp], ...]:
        """Return the numbers of the spans of large recordings, and the recording of each."""
        own = np.flatnonzero(np.isin(recordings, self._large))
        return own, self._large.searchsorted(recordings[own])


def is_partitioned(scan: Scan) -> bool:
    """Return whether the run that follows from a scan has been written, and is still there."""
    return RunPaths(scan.run_folder).setup.exists()


def load_stated_durations(paths: RunPaths, partition: int) -> NDArray[np.void]:
    """Return the lengths that the sources state for a partition's rows."""
    return np.frombuffer(b"".join(files.read_sections(paths.stated_durations(partition))), STATED)


def _spans_of(numbers: NDArray[np.void]) -> Spans:
    return numbers["traits"]["recording"], numbers["offset"]


def _describe_groups(rows: RowTable, partitioner: Partitioner) -> list[Partition]:
    """Return the identity and the size of each group of rows that the partitioner makes."""
    sizes, sums = np.zeros(partitioner.count, int), np.zeros((partitioner.count, 2), np.uint64)
    for numbers in rows.numbers():
        groups = partitioner.assign(*_spans_of(numbers))
        sizes += np.bincount(groups, minlength=partitioner.count)
        np.add.at(sums, groups, numbers["digest"])
    return [
        Partition(sums[group].tobytes().hex() if size else digest_of("empty", group), size)
        for group, size in enumerate(sizes.tolist())
    ]


def _largest_first(groups: list[Partition]) -> list[int]:
    """Return the groups that have rows. Tasks run in this order, so workers finish together."""
    filled = (number for number, group in enumerate(groups) if group.rows)
    return sorted(filled, key=lambda number: -groups[number].rows)


def _partition_count(rows: RowTable, steps: int, capacity: Capacity) -> int:
    """Return a power of two, so that the count seldom changes as a corpus grows."""
    wanted = max(
        capacity.workers * _PARTITIONS_PER_WORKER,
        len(rows) // _ROWS_PER_PARTITION,
        rows.size // _BYTES_PER_PARTITION,
    )
    allowed = max(capacity.step_tasks // (steps + 1), 2 * capacity.workers - 1)
    return 1 << (min(wanted, allowed).bit_length() - 1)


def _write_partitions(
    paths: RunPaths, rows: RowTable, partitioner: Partitioner, order: list[int]
) -> None:
    """Copy each row's line to the file of its partition. `order` has each partition's group."""
    for partition in range(len(order)):
        # Locations may hold credentials.
        files.save(paths.first_rows(partition), private=True)
        files.save(paths.stated_durations(partition))
    for lines, numbers in rows.lines():
        members = _members_of(partitioner.assign(*_spans_of(numbers)), partitioner.count)
        stated = np.zeros(len(numbers), STATED)
        stated["row"], stated["seconds"] = numbers["traits"]["key"], numbers["stated"]
        for partition, group in enumerate(order):
            own = members[group]
            _append(paths.first_rows(partition), b"\n".join([lines[at] for at in own.tolist()]))
            with_length = own[numbers["stated"][own] != 0]
            _append(paths.stated_durations(partition), stated[with_length].tobytes())


def _members_of(groups: NDArray[np.int64], count: int) -> list[NDArray[np.intp]]:
    """Return the numbers of each group's rows."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.searchsorted(groups[order], np.arange(1, count)))


def _append(path: Path, section: bytes) -> None:
    if section:
        with files.open_to_write(path, "a") as file:
            files.write_section(file, section)
