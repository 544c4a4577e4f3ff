"""Counts the files of the shards that a build would write."""

from speechbuild.dataset.format import SHARDS, member_name
from speechbuild.dryrun.samples import PredictedSamples
from speechbuild.dryrun.work import Work
from speechbuild.job.run import Run
from speechbuild.publish.build_record import LastBuild
from speechbuild.shards import assignment
from speechbuild.shards.assignment import ShardFile
from speechbuild.shards.output_files import OutputChecksums


def count_shards(
    run: Run, samples: PredictedSamples, last: LastBuild | None, checksums: OutputChecksums
) -> Work:
    """Return bounds on the number of files to write, and the number that stay."""
    pending, counts = samples.pending, assignment.count_shards(run, samples.placements)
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
        (split, number)
        for split, points in pending.items()
        for number in assignment.shard_number(points, counts[split]).tolist()
    }
    parts = {part for each in samples.placements for part in each.digests}
    work = Work(at_most=len(touched) * max(len(parts), 1))
    for shard in assignment.plan_shards(run, samples.placements, counts):
        for file in shard.files:
            checksum = checksums.sha256(f"{SHARDS}/{file.name}")
            if (shard.split, shard.number) in touched:
                work.at_least += checksum is None
            elif not last:
                work.add(sure=checksum is None)
            elif not _is_as_built(file, checksum, last):
                work.add(sure=True)
            elif last.inputs.writer == run.job.writer.fingerprint:
                work.cached += 1
            else:
                work.add(sure=False)
    if not work.cached and not all(map(run.job.fixed_count, pending)):
        work.at_most = None
    if pending and run.job.by_field and not _are_all_known(run, parts):
        work.at_most = None
    return work


def _are_all_known(run: Run, parts: set[str]) -> bool:
    """Return whether the rows that await a result can have no array beside these parts."""
    shipped = (name for name in run.job.arrays if run.job.fields is None or name in run.job.fields)
    arrays = {member_name(name, is_audio=False) for name in shipped if not name.startswith("_")}
    return bool(parts) and parts >= arrays


def _is_as_built(file: ShardFile, checksum: str | None, last: LastBuild) -> bool:
    same_samples = file.content == last.inputs.shard_contents.get(file.name)
    return same_samples and checksum == last.record.checksums[f"{SHARDS}/{file.name}"]
