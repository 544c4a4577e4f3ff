"""The object that `speechbuild plan --json` prints."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from speechbuild.dryrun.durations import describe_corpus
from speechbuild.dryrun.numberings import foresee_numberings
from speechbuild.dryrun.reasons import reasons_for
from speechbuild.dryrun.samples import predict_samples, with_old_pieces, with_old_splits
from speechbuild.dryrun.shards import count_shards
from speechbuild.dryrun.work import Work, WorkCounter
from speechbuild.job.run import Run, open_run
from speechbuild.progress import Progress
from speechbuild.publish import guard
from speechbuild.publish.build_record import LastBuild, load_last_build
from speechbuild.publish.comparison import Changes
from speechbuild.publish.previous import find_replaced
from speechbuild.publish.up_to_date import summary_if_current
from speechbuild.shards.output_files import OutputChecksums
from speechbuild.sources.partitioning import Capacity, partition_rows
from speechbuild.sources.row_table import RowTable
from speechbuild.sources.scan import Scan


class _Prediction(NamedTuple):
    reasons: list[str]
    steps: list[Work]
    shards: Work
    changes: Changes
    changes_are_exact: bool
    warnings: list[str]
    changes_are_bounded: bool = True


def dry_run(scan: Scan, workers: int, progress: Progress) -> dict[str, Any]:
    """Hash and partition as a build would, in a temporary folder, and return what it would do."""
    rows = scan.hash_rows(progress)
    current = summary_if_current(scan, scan.identity_if_untouched() or scan.identity_with(rows))
    with (
        TemporaryDirectory(prefix="speechbuild-plan-") as folder,
        OutputChecksums(scan.recipe.output, scan.cache) as checksums,
    ):
        partition_rows(scan, rows, Capacity(workers), Path(folder))
        run = open_run(folder)
        work = _no_work(current) if current else _work(scan, rows, run, checksums)
        corpus = describe_corpus(run)
    labels = [step.plugin.label for step in scan.job.steps]
    return {
        "name": scan.job.name,
        "output": str(scan.recipe.output),
        "up_to_date": current is not None,
        "reasons": work.reasons,
        "steps": dict(zip(labels, map(asdict, work.steps), strict=True)),
        "shards": asdict(work.shards),
        "changes": msgspec.structs.asdict(work.changes),
        "changes_are_exact": work.changes_are_exact,
        "changes_are_bounded": work.changes_are_bounded,
        "checks": [] if current else [check.label for check in scan.job.checks],
        "corpus": corpus,
        "warnings": [*scan.warnings, *work.warnings],
    }


def _no_work(current: dict[str, Any]) -> _Prediction:
    steps = [Work(cached=counts["reused"]) for counts in current["steps"].values()]
    return _Prediction([], steps, Work(cached=current["shards"]["reused"]), Changes(), True, [])


def _work(scan: Scan, rows: RowTable, run: Run, checksums: OutputChecksums) -> _Prediction:
    last, previous = load_last_build(scan), find_replaced(run.output)
    counter = WorkCounter(run, previews=previous is not None)
    samples = predict_samples(run, counter.finished_rows())
    shards = Work(at_most=None)
    if not (counter.is_open_ended or counter.has_unknown_splits):
        shards = count_shards(run, samples, last, checksums)
    digests, old = samples.digests, previous.read_digests() if previous else None
    if old is not None and counter.is_open_ended:
        digests = with_old_pieces(digests, old)
    if counter.has_unknown_splits:
        digests = with_old_splits(digests, old)
    numberings, warnings = foresee_numberings(run, previous, _unchanged_statistics(scan, last))
    verdict, _ = guard.judge(run, digests, numberings)
    if verdict.renumbered and not verdict.harms:
        moves = " and ".join(verdict.renumbered)
        warnings.append(f"a build would renumber {moves}, which breaks checkpoints of the last one")
    if not run.setup.accept_changes:
        warnings += [
            f"without --accept-changes, a build is refused: {each}" for each in verdict.harms
        ]
    is_exact = not samples.pending and (previous is None or previous.has_digests)
    reasons = reasons_for(scan, rows, last, checksums, counter.steps)
    is_bounded = not counter.is_open_ended
    return _Prediction(
        reasons, counter.steps, shards, verdict.changes, is_exact, warnings, is_bounded
    )


def _unchanged_statistics(scan: Scan, last: LastBuild | None) -> set[str]:
    before, now = dict(last.inputs.ingredients if last else ()), scan.settled.ingredients
    titles = {name: f"statistic {name}" for name in scan.settled.statistics}
    return {name for name, title in titles.items() if before.get(title) == now.get(title)}
