"""Counts the shards that a build would write."""

from array import array
from collections import defaultdict
from collections.abc import Iterable

from speechbuild.dataset.format import SHARDS
from speechbuild.engine.assignment import Assignment, shard_position
from speechbuild.engine.output import Published
from speechbuild.engine.receipts import LastBuild
from speechbuild.engine.run import Run
from speechbuild.forecast.work import Prospect, Work


def count_shards(
    run: Run, prospects: Iterable[Prospect], last: LastBuild | None, published: Published
) -> Work:
    assignment = Assignment(run)
    pending: dict[str, array[int]] = defaultdict(lambda: array("Q"))
    for row, _, is_pending in prospects:
        if is_pending:
            pending[row.split].append(shard_position(row))
        elif "audio" in row.blobs:
            assignment.add(row)
    # Sizes that are yet to be computed decide the count. It seldom differs from the last one.
    counts = assignment.counts()
    for split in pending:
        earlier = last.basis.shard_counts.get(split) if last else None
        if not (
            count := run.job.fixed_count(split) or (earlier and max(earlier, counts.get(split, 1)))
        ):
            return Work(at_most=None)
        counts[split] = count
    touched = {
        assignment.name(split, position, counts)
        for split, positions in pending.items()
        for position in positions
    }
    work = Work(at_most=len(touched))
    same_code = last and (last.basis.core, last.basis.writer) == (
        run.job.core,
        run.job.writer.fingerprint,
    )
    for shard in assignment.shards(counts):
        name = f"{SHARDS}/{shard.name}"
        checksum = published.sha256(name)
        if shard.name in touched:
            work.at_least += checksum is None
        elif not last:
            work.add(sure=checksum is None)
        elif checksum != last.receipt.checksums.get(
            name
        ) or shard.content != last.basis.shard_contents.get(shard.name):
            work.add(sure=True)
        elif same_code:
            work.cached += 1
        else:
            work.add(sure=False)
    if not work.cached and not all(map(run.job.fixed_count, pending)):
        work.at_most = None
    return work
