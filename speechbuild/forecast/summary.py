"""The object that `speechbuild plan --json` prints."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from speechbuild.engine import guard
from speechbuild.engine.comparison import Changes
from speechbuild.engine.output import Published
from speechbuild.engine.plan import Plan
from speechbuild.engine.previous import find_replaced
from speechbuild.engine.publishing import summary_if_current
from speechbuild.engine.receipts import LastBuild, load_last_build
from speechbuild.engine.run import Run, start_run
from speechbuild.forecast.changes import reasons_for
from speechbuild.forecast.durations import describe_corpus
from speechbuild.forecast.numberings import foresee_numberings
from speechbuild.forecast.samples import predict_samples, with_old_pieces
from speechbuild.forecast.shards import count_shards
from speechbuild.forecast.work import Walk, Work


class _Prediction(NamedTuple):
    reasons: list[str]
    steps: list[Work]
    shards: Work
    changes: Changes
    changes_are_exact: bool
    warnings: list[str]


def forecast(plan: Plan, workers: int) -> dict[str, Any]:
    current = summary_if_current(plan)
    with (
        TemporaryDirectory(prefix="speechbuild-plan-") as folder,
        Published(plan.recipe.output, plan.cache) as published,
    ):
        run = start_run(plan, workers, Path(folder))
        work = _no_work(current) if current else _work(plan, run, published)
        corpus = describe_corpus(run)
    labels = [step.plugin.label for step in plan.job.steps]
    return {
        "name": plan.job.name,
        "output": str(plan.recipe.output),
        "up_to_date": current is not None,
        "reasons": work.reasons,
        "steps": dict(zip(labels, map(asdict, work.steps), strict=True)),
        "shards": asdict(work.shards),
        "changes": msgspec.structs.asdict(work.changes),
        "changes_are_exact": work.changes_are_exact,
        "checks": [] if current else [check.label for check in plan.job.checks],
        "corpus": corpus,
        "warnings": [*plan.warnings, *work.warnings],
    }


def _no_work(current: dict[str, Any]) -> _Prediction:
    steps = [Work(cached=counts["reused"]) for counts in current["steps"].values()]
    return _Prediction([], steps, Work(cached=current["shards"]["reused"]), Changes(), True, [])


def _work(plan: Plan, run: Run, published: Published) -> _Prediction:
    last, previous = load_last_build(plan), find_replaced(run.output)
    walk = Walk(run, previews=previous is not None)
    samples = predict_samples(run, walk.finished_rows())
    shards = (
        Work(at_most=None) if walk.is_open_ended else count_shards(run, samples, last, published)
    )
    digests, old = samples.digests, previous.read_digests() if previous else None
    if old is not None and walk.is_open_ended:
        digests = with_old_pieces(digests, old)
    numberings, warnings = foresee_numberings(run, previous, _unchanged_statistics(plan, last))
    verdict, _ = guard.judge(run, digests, numberings)
    if verdict.renumbered and not verdict.harms:
        moves = " and ".join(verdict.renumbered)
        warnings.append(f"a build would renumber {moves}, which breaks checkpoints of the last one")
    if not run.setup.accept_changes:
        warnings += [
            f"without --accept-changes, a build is refused: {each}" for each in verdict.harms
        ]
    is_exact = not samples.pending and (previous is None or previous.has_digests)
    reasons = reasons_for(plan, last, published, walk.steps)
    return _Prediction(reasons, walk.steps, shards, verdict.changes, is_exact, warnings)


def _unchanged_statistics(plan: Plan, last: LastBuild | None) -> set[str]:
    before, now = dict(last.basis.ingredients if last else ()), plan.ingredients
    titles = {name: f"statistic {name}" for name in plan.statistics}
    return {name for name, title in titles.items() if before.get(title) == now.get(title)}
