"""The start and the end of a run, and the summary of a build."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec.structs import asdict

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.engine import receipts
from speechbuild.engine.checking import findings_file, warnings_in
from speechbuild.engine.comparison import Changes
from speechbuild.engine.flags import flag_warnings
from speechbuild.engine.guard import Verdict, verdict_file
from speechbuild.engine.id_checks import check_ids
from speechbuild.engine.layout import load_layout, staging_folder
from speechbuild.engine.output import (
    DOCUMENTS,
    Published,
    clear_runs,
    clear_staged,
    has_later_findings,
)
from speechbuild.engine.plan import Plan
from speechbuild.engine.previous import find_replaced, keep_spares
from speechbuild.engine.renumbering import keep_description
from speechbuild.engine.run import ONE_MACHINE, Run, Scale, folder_of, start_run
from speechbuild.engine.statistics import blaming
from speechbuild.timesheet import spending

Summary = dict[str, Any]

_SHARED_IDS = (
    "rows that share an id were dropped. If they are different clips, give each an `id` of its "
    "own, or give each list its own source."
)


def summary_if_current(plan: Plan) -> Summary | None:
    """The summary of a build with nothing to do, if the output is just what the plan leads to."""
    output = plan.recipe.output
    identity = plan.identity_without_hashing() or plan.identity
    receipt = receipts.load_receipt(plan, identity)
    if receipt is None or (output / format.JOURNAL).exists():
        return None
    if plan.recipe.renumber and not receipt.has_fresh_numbers:
        return None
    with Published(output, plan.cache) as published:
        changed = (name for name, sha in receipt.checksums.items() if published.sha256(name) != sha)
        if any(
            name != format.VALIDATION or not _keeps_findings(plan, identity) for name in changed
        ):
            return None
    if not plan.cache.read_only:
        receipts.mark_latest(plan, identity)
    steps = {label: {"computed": 0, "reused": seen} for label, seen in receipt.seen}
    seconds = [0.0] * len(steps)
    return _summary(plan, steps, receipt.microseconds, seconds, Changes(), written=0, warnings=[])


def _keeps_findings(plan: Plan, identity: str) -> bool:
    """What `validate` found stays until the dataset or the recipe changes."""
    latest = plan.history.latest()
    return bool(latest and latest.identity == identity and has_later_findings(plan.recipe.output))


def begin(plan: Plan, workers: int, scale: Scale = ONE_MACHINE) -> Run:
    """Replace any earlier run with one of this plan. The caller holds the output's lock."""
    clear_runs(plan.recipe.output)
    receipts.record_start(plan)
    return start_run(plan, workers, folder_of(plan), scale)


@spending("publishing")
def publish(plan: Plan, run: Run) -> Summary:
    """Move a finished run's dataset into place. The caller holds the output's lock."""
    attempt = run.attempt
    staging, layout = staging_folder(run, attempt), load_layout(run, attempt)
    for entry, step, met in zip(plan.recipe.steps, plan.steps, layout.met, strict=True):
        check_ids(run, entry, step, met, staging)
    findings = {
        check.label: files.load(findings_file(run, attempt, position), dict[str, Any])
        for position, check in enumerate(run.job.checks)
    }
    with files.open_to_write(staging / format.VALIDATION) as file:
        file.write(format.encode_document(findings))
    description = format.read_description(staging)
    shards = {f"{format.SHARDS}/{each['name']}": each["sha256"] for each in description["shards"]}
    documents = (*DOCUMENTS, *description["files"])
    checksums = shards | {
        name: format.sha256_of(staging / name) for name in dict.fromkeys(documents)
    }
    verdict = files.load(verdict_file(run, attempt), Verdict)
    warnings = [*run.warnings(), *_keep_old_numbers(run, verdict)]
    receipts.record_finish(plan, run, layout, checksums, verdict.has_fresh_numbers)
    keep_spares(staging, run.output)
    with Published(run.output, run.cache) as published:
        changed = published.replace(staging, checksums)
    receipts.mark_latest(plan, plan.identity)
    clear_staged(run.output)
    written = len(shards.keys() & changed)
    work = dict(layout.steps), layout.microseconds, layout.seconds
    return _summary(plan, *work, verdict.changes, written, warnings)


def _keep_old_numbers(run: Run, verdict: Verdict) -> list[str]:
    """Copy a description whose numbers are about to move, and return a warning that says so."""
    previous = find_replaced(run.output) if verdict.renumbered else None
    if previous is None:
        return []
    copy = keep_description(previous)
    if run.setup.renumber:
        return []
    return [
        f"this build renumbered {' and '.join(verdict.renumbered)}, which breaks checkpoints of "
        f"the last one. To get the old numbers back, build with `extends:` and a copy of {copy}"
    ]


def _statistics_warnings(plan: Plan, values: dict[str, Any]) -> Iterator[str]:
    for title, statistic in plan.statistics.items():
        if values.get(title) is not None:
            with blaming(statistic):
                yield from statistic.warnings_about(values[title])


def _summary(
    plan: Plan,
    steps: dict[str, dict[str, int]],
    microseconds: list[int],
    seconds: list[float],
    changes: Changes,
    written: int,
    warnings: list[str],
) -> Summary:
    output = plan.recipe.output
    description = format.read_description(output)
    findings, splits = format.read_findings(output), description["splits"]
    empty = [split for split in plan.job.splits if split not in splits]
    # Nothing has a length before it is decoded.
    hours = [None, *(each / 3.6e9 or None for each in microseconds)]
    return {
        "name": description["name"],
        "output": str(output),
        "kept": sum(split["count"] for split in splits.values()),
        "dropped": sum(description["dropped"].values()),
        "hours": sum(split["duration"] for split in splits.values()) / 3600,
        "splits": {name: split["count"] for name, split in splits.items()},
        "changes": asdict(changes),
        "drops": description["dropped"],
        "flagged": description["flagged"],
        "steps": steps,
        "hours_by_step": {
            label: {"before": before, "after": after}
            for label, (before, after) in zip(steps, pairwise(hours), strict=True)
        },
        "seconds_by_step": dict(zip(steps, (round(each, 3) for each in seconds), strict=True)),
        "shards": {"written": written, "reused": len(description["shards"]) - written},
        "checks": {label: str(each.get("summary", "passed")) for label, each in findings.items()},
        "warnings": [
            *plan.warnings,
            *warnings,
            *(f"the split {split!r} is empty" for split in empty),
            *[_SHARED_IDS] * ("duplicate_id" in description["dropped"]),
            *_statistics_warnings(plan, description["statistics"]),
            *flag_warnings(output, description),
            *warnings_in(findings),
        ],
    }
