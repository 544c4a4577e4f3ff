"""The summary of a build: the object that `speechbuild build --json` prints."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from msgspec.structs import asdict

from speechbuild.dataset import format
from speechbuild.publish.checks import warnings_in
from speechbuild.publish.comparison import Changes
from speechbuild.shards.flags import flag_warnings
from speechbuild.shards.summary import StepTotal
from speechbuild.sources.scan import Scan
from speechbuild.steps.summaries import wrap_errors

Summary = dict[str, Any]

_MICROSECONDS_PER_HOUR = 3.6e9


def summarize_build(
    scan: Scan, steps: list[StepTotal], changes: Changes, written: int, warnings: list[str]
) -> Summary:
    """Return the summary of the dataset that is in the output. `written` counts its new shards."""
    output = scan.recipe.output
    description = format.read_description(output)
    findings, splits = format.read_findings(output), description["splits"]
    # Nothing has a length before it is decoded.
    hours = [None, *(step.microseconds / _MICROSECONDS_PER_HOUR or None for step in steps)]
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
        "scores": format.scores_in(description),
        "review": description.get("review"),
        "steps": {step.label: {"computed": step.computed, "reused": step.reused} for step in steps},
        "hours_by_step": {
            step.label: {"before": before, "after": after}
            for step, (before, after) in zip(steps, pairwise(hours), strict=True)
        },
        "seconds_by_step": {step.label: round(step.seconds, 3) for step in steps},
        "shards": {"written": written, "reused": len(format.shard_paths_in(description)) - written},
        "checks": {label: str(each.get("summary", "passed")) for label, each in findings.items()},
        "warnings": [
            *scan.warnings,
            *warnings,
            *_dataset_warnings(scan, description),
            *warnings_in(findings),
        ],
    }


def _dataset_warnings(scan: Scan, description: dict[str, Any]) -> Iterator[str]:
    for split in scan.job.splits:
        if split not in description["splits"]:
            yield f"the split {split!r} is empty"
    if "duplicate_id" in description["dropped"]:
        yield (
            "rows that share an id were dropped. If they are different clips, give each an `id` of "
            "its own, or give each list its own source."
        )
    yield from description.get("warnings", ())
    for title, statistic in scan.settled.statistics.items():
        value = description["statistics"].get(title)
        if value is not None:
            with wrap_errors(statistic):
                yield from statistic.warnings_about(value)
    yield from flag_warnings(scan.recipe.output, description)
