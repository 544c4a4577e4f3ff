"""Names the records that a partition leaves in the cache as it passes through the steps.

A `step_index` also stands for the point before that step. One past the last step is the end of the
chain.
"""

from pathlib import Path
from typing import Any

from speechbuild.cache import files
from speechbuild.cache.namespace import KEYS
from speechbuild.digests import digest_of
from speechbuild.job.run import Partition, Run
from speechbuild.sources.locations import load_first_rows
from speechbuild.sources.partition_manifest import PartitionManifest, load_manifest


def partitions_at(run: Run, step_index: int) -> list[Partition]:
    """Return the partitions as they were last made before a step."""
    if _partitioned_at(run, step_index) == 0:
        return run.setup.partitions
    return files.load(run.paths.partitions_of_pieces, list[Partition])


def partition_identity(run: Run, step_index: int, partition: int) -> str:
    """Return the digest that stands for a partition's rows as they reach a step."""
    if step_index == _partitioned_at(run, step_index):
        return partitions_at(run, step_index)[partition].identity
    return identity_after(run, step_index - 1, partition)


def identity_after(run: Run, step_index: int, partition: int) -> str:
    """Return the digest that stands for a partition's rows as they leave a step."""
    step = run.job.steps[step_index]
    from_corpus: object = None
    if step.statistics:
        from_corpus = load_statistics(run, step_index)
    elif step.is_corpus_step:
        from_corpus = files.load(run.paths.verdicts(step_index, partition), str)
    before = partition_identity(run, step_index, partition)
    return digest_of(before, step.without_paths(), from_corpus)


def load_before(run: Run, step_index: int, partition: int) -> PartitionManifest:
    """Return a partition's rows as they reach a step."""
    if step_index == 0:
        return PartitionManifest(load_first_rows(run.paths, partition))
    return load_manifest(manifest_before(run, step_index, partition))


def manifest_before(run: Run, step_index: int, partition: int) -> Path:
    """Return the file with a partition's rows as they reach any step but the first."""
    if step_index == run.job.repartition_at:
        return run.paths.manifest_of_pieces(partition)
    return manifest_after(run, step_index - 1, partition)


def manifest_after(run: Run, step_index: int, partition: int) -> Path:
    """Return the file with a partition's rows as they leave a step."""
    namespace = run.job.steps[step_index].plugin.namespace
    return run.cache.record(namespace, identity_after(run, step_index, partition), "manifest")


def last_manifest(run: Run, partition: int) -> Path:
    """Return the file with a partition's rows after the last step."""
    return manifest_before(run, len(run.job.steps), partition)


def keys_file(run: Run, step_index: int, partition: int) -> Path:
    """Return the file that tells `cache gc` which of a step's results a partition uses."""
    return manifest_after(run, step_index, partition).with_suffix(f".{KEYS}")


def load_statistics(run: Run, step_index: int) -> dict[str, Any]:
    """Return the statistics that a step asks for, or at the end those of the dataset."""
    return files.load(run.paths.statistics(step_index), dict[str, Any])


def _partitioned_at(run: Run, step_index: int) -> int:
    """Return the last point, up to a step, at which the rows were partitioned."""
    point = run.job.repartition_at or 0
    return point if point <= step_index else 0
