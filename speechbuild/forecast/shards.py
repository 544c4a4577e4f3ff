"""Counts the shards that a build would write."""

from speechbuild.dataset.format import SHARDS
from speechbuild.engine.assignment import Shard
from speechbuild.engine.output import Published
from speechbuild.engine.receipts import LastBuild
from speechbuild.engine.run import Run
from speechbuild.forecast.samples import Samples
from speechbuild.forecast.work import Work


def count_shards(run: Run, samples: Samples, last: LastBuild | None, published: Published) -> Work:
    assignment, pending = samples.assignment, samples.pending
    counts = assignment.counts()
    for split in pending:
        # Sizes that are yet to be computed decide the count. It seldom differs from the last one.
        earlier = last.basis.shard_counts.get(split) if last else None
        if fixed := run.job.fixed_count(split):
            counts[split] = fixed
        elif earlier:
            counts[split] = max(earlier, counts.get(split, 1))
        else:
            return Work(at_most=None)
    touched = {
        assignment.name(split, position, counts)
        for split, positions in pending.items()
        for position in positions.tolist()
    }
    work = Work(at_most=len(touched))
    for shard in assignment.shards(counts):
        checksum = published.sha256(f"{SHARDS}/{shard.name}")
        if shard.name in touched:
            work.at_least += checksum is None
        elif not last:
            work.add(sure=checksum is None)
        elif not _is_as_built(shard, checksum, last):
            work.add(sure=True)
        elif last.basis.writer == run.job.writer.fingerprint:
            work.cached += 1
        else:
            work.add(sure=False)
    if not work.cached and not all(map(run.job.fixed_count, pending)):
        work.at_most = None
    return work


def _is_as_built(shard: Shard, checksum: str | None, last: LastBuild) -> bool:
    same_samples = shard.content == last.basis.shard_contents.get(shard.name)
    return same_samples and checksum == last.receipt.checksums[f"{SHARDS}/{shard.name}"]
