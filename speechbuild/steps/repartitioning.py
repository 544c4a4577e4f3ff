"""Partitions the rows again after the last cut, so that one recording's pieces use every worker.

Only rows move. A partition keeps its own drops and counts from the steps before.
"""

from collections import defaultdict

import numpy as np
from msgspec.structs import replace

from speechbuild.cache import files
from speechbuild.digests import digest_of, number_of
from speechbuild.job.run import Partition, Run
from speechbuild.sources.locations import SourceLocations, load_locations
from speechbuild.sources.partition_manifest import PartitionManifest, is_usable, load_manifest
from speechbuild.sources.partitioning import Partitioner, Spans
from speechbuild.sources.rows import Row
from speechbuild.steps import records


def is_repartitioned(run: Run) -> bool:
    """Return whether the new partitions are written, and still point into packs that are there."""
    manifests = map(run.paths.manifest_of_pieces, run.partitions)
    return run.paths.partitions_of_pieces.exists() and all(
        is_usable(manifest, run.cache.packs) for manifest in manifests
    )


def repartition(run: Run, step_index: int) -> None:
    """Write the partitions that reach a step. It holds one partition, and the rows that move."""

    def manifest_of(partition: int) -> PartitionManifest:
        return load_manifest(records.manifest_after(run, step_index - 1, partition))

    spans = [_spans_of(manifest_of(each).rows) for each in run.partitions]
    partitioner = Partitioner(lambda: spans, len(spans))
    targets = [partitioner.assign(*own) for own in spans]
    arrivals: dict[int, list[Row]] = defaultdict(list)
    locations: dict[int, SourceLocations] = {}
    for partition, own_targets in enumerate(targets):
        if (own_targets == partition).all():
            continue
        own_locations = load_locations(run.paths, partition)
        for row, target in zip(manifest_of(partition).rows, own_targets.tolist(), strict=True):
            if target != partition:
                if target not in locations:
                    locations[target] = load_locations(run.paths, target)
                locations[target].copy_for(row, own_locations)
                arrivals[target].append(row)
    for partition, widened in locations.items():
        files.save(run.paths.locations_of_pieces(partition), widened, private=True)

    partitions = []
    for partition, own_targets in enumerate(targets):
        manifest = manifest_of(partition)
        staying = [manifest.rows[number] for number in np.flatnonzero(own_targets == partition)]
        manifest.rows = staying + arrivals[partition]
        manifest.save(run.paths.manifest_of_pieces(partition))
        identity = digest_of(
            records.identity_after(run, step_index - 1, partition),
            sorted((row.source, row.id) for row in staying),
            sorted(map(_digest_of_row, arrivals[partition])),
        )
        partitions.append(Partition(identity, len(manifest.rows)))
    files.save(run.paths.partitions_of_pieces, partitions)


def _digest_of_row(row: Row) -> str:
    """Return a digest of a row's values, wherever in the cache they lie."""
    blobs = {name: blob.digest for name, blob in row.blobs.items()}
    return digest_of(replace(row, blobs={}), blobs)


def _spans_of(rows: list[Row]) -> Spans:
    recordings = np.array([number_of(row.span.digest) for row in rows], np.uint64)
    return recordings, np.array([row.span.offset for row in rows], np.float64)
