"""The partition stage: divides the rows by their recordings, and writes the run's folder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild.cache import files
from speechbuild.digests import digest_of, digest_unordered
from speechbuild.job.paths import RunPaths
from speechbuild.job.plugins import PluginSetup
from speechbuild.job.run import Partition, RunSetup
from speechbuild.sources.locations import SourceLocations
from speechbuild.sources.partition_manifest import PartitionManifest
from speechbuild.sources.row_table import LocatedRow, RowTable
from speechbuild.sources.scan import Scan

_PARTITIONS_PER_WORKER = 4
_ROWS_PER_PARTITION = 1000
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
    count = _partition_count(len(rows), len(scan.job.steps), capacity)
    groups = assign_partitions(rows.traits["recording"], rows.numbers["offset"], count)
    partitions: list[Partition] = []
    # A partition that is empty now may get pieces after a cut.
    for group in range(count) if scan.job.repartition_at else _largest_first(groups):
        numbers = np.flatnonzero(groups == group)
        _write_partition(paths, len(partitions), [rows[number] for number in numbers.tolist()])
        identity = digest_of("empty", group)
        if len(numbers):
            identity = digest_unordered(rows.numbers["digest"][numbers])
        partitions.append(Partition(identity, len(numbers)))
    setup = RunSetup(
        identity=scan.identity_with(rows),
        job=scan.job,
        plugins=PluginSetup.of(recipe),
        output=str(recipe.output),
        cache=str(recipe.cache),
        gpus=scan.settled.gpus,
        partitions=partitions,
        chained_partitions=(len(partitions) // capacity.workers - 1) * capacity.workers,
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
    files.save(paths.listed, rows.row_digests().tobytes())
    files.save(paths.inherited, ancestor.statistics if ancestor else {})
    files.save(paths.setup, setup, private=True)


def assign_partitions(
    recordings: NDArray[np.uint64], offsets: NDArray[np.float64], count: int
) -> NDArray[np.int64]:
    """Return each span's partition, given the number of its recording and its offset.

    A recording's spans stay together, unless they would fill more than two partitions. The
    recording is then divided into equal stretches of time, which go to different partitions. The
    stretches are few, since an MP3 is decoded from its start for each one.
    """
    _, owners, spans = np.unique(recordings, return_inverse=True, return_counts=True)
    extents = np.zeros(len(spans))
    np.maximum.at(extents, owners, offsets)
    wanted = np.minimum(spans * count / (2 * len(recordings)), extents / _SHORTEST_STRETCH_SECONDS)
    # A power of two seldom changes as a corpus grows.
    stretches = 2 ** np.ceil(np.log2(np.maximum(wanted, 1)))
    stretch = offsets * stretches[owners] // (extents[owners] + 1)
    first = (recordings % count).astype(np.int64)
    partitions: NDArray[np.int64] = (first + stretch.astype(np.int64)) % count
    return partitions


def is_partitioned(scan: Scan) -> bool:
    """Return whether the run that follows from a scan has been written, and is still there."""
    return RunPaths(scan.run_folder).setup.exists()


def _largest_first(groups: NDArray[np.int64]) -> list[int]:
    """Return the groups that have rows. Tasks run in this order, so workers finish together."""
    numbers, sizes = np.unique(groups, return_counts=True)
    return list(numbers[np.argsort(-sizes, kind="stable")].tolist())


def _partition_count(rows: int, steps: int, capacity: Capacity) -> int:
    """Return a power of two, so that the count seldom changes as a corpus grows."""
    wanted = max(capacity.workers * _PARTITIONS_PER_WORKER, rows // _ROWS_PER_PARTITION)
    allowed = max(capacity.step_tasks // (steps + 1), 2 * capacity.workers - 1)
    return 1 << (min(wanted, allowed).bit_length() - 1)


def _write_partition(paths: RunPaths, partition: int, rows: list[LocatedRow]) -> None:
    PartitionManifest([each.row for each in rows]).save(paths.first_manifest(partition))
    locations = SourceLocations({}, {}, {}, {})
    for each in rows:
        locations.recordings[each.row.span.digest] = each.location
        locations.sidecars |= each.sidecar_paths
        locations.origins[each.row.root_key] = each.origin
        if each.stated_duration:
            locations.stated_durations[each.row.root_key] = each.stated_duration
    files.save(paths.locations(partition), locations, private=True)
