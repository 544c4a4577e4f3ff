"""Counts the shards that a build would write."""

from speechbuild.dataset.format import SHARDS
from speechbuild.dryrun.samples import PredictedSamples
from speechbuild.dryrun.work import Work
from speechbuild.job.run import Run
from speechbuild.publish.build_record import LastBuild
from speechbuild.shards.assignment import Shard
from speechbuild.shards.output_files import OutputChecksums


def count_shards(
    run: Run, samples: PredictedSamples, last: LastBuild | None, checksums: OutputChecksums
) -> Work:
    """Return bounds on the number of shards to write, and the number that stay."""
    assignment, pending = samples.assignment, samples.pending
    counts = assignment.counts()
    for split in pending:
        # Sizes that are yet to be computed decide the count. It seldom differs from the last one.
        earlier = last.inputs.shard_counts.get(split) if last else None
        fixed = run.job.fixed_count(split)
        if fixed:
            counts[split] = fixed
        elif earlier:
            counts[split] = max(earlier, counts.get(split, 1))
        else:
            return Work(at_most=None)
    touched = {
        assignment.name(split, point, counts)
        for split, points in pending.items()
        for point in points.tolist()
    }
    work = Work(at_most=len(touched))
    for shard in assignment.shards(counts):
        checksum = checksums.sha256(f"{SHARDS}/{shard.name}")
        if shard.name in touched:
            work.at_least += checksum is None
        elif not last:
            work.add(sure=checksum is None)
        elif not _is_as_built(shard, checksum, last):
            work.add(sure=True)
        elif last.inputs.writer == run.job.writer.fingerprint:
            work.cached += 1
        else:
            work.add(sure=False)
    if not work.cached and not all(map(run.job.fixed_count, pending)):
        work.at_most = None
    return work


def _is_as_built(shard: Shard, checksum: str | None, last: LastBuild) -> bool:
    same_samples = shard.content == last.inputs.shard_contents.get(shard.name)
    return same_samples and checksum == last.record.checksums[f"{SHARDS}/{shard.name}"]
