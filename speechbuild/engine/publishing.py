"""The end of a build: the renames, the summary, and the receipt that spares the next one."""

from typing import Any

from msgspec import Struct

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.engine.checking import findings_file
from speechbuild.engine.layout import load_layout, staging_folder
from speechbuild.engine.output import DOCUMENTS, Published, sha256_of
from speechbuild.engine.plan import Plan
from speechbuild.engine.run import Run

Summary = dict[str, Any]


class Receipt(Struct, frozen=True):
    """What a plan led to."""

    checksums: dict[str, str]
    #: The number of utterances that each step saw.
    seen: list[tuple[str, int]]


def summary_if_current(plan: Plan) -> Summary | None:
    """The summary of a build with nothing to do, if the output is just what the plan leads to."""
    output = plan.recipe.output
    receipt = files.load_if_sound(plan.cache.record("builds", plan.identity), Receipt)
    if receipt is None or (output / format.JOURNAL).exists():
        return None
    with Published(output, plan.cache) as published:
        if any(published.sha256(name) != checksum for name, checksum in receipt.checksums.items()):
            return None
    steps = {label: {"computed": 0, "reused": seen} for label, seen in receipt.seen}
    return _summary(plan, steps, written=0)


def publish(plan: Plan, run: Run) -> Summary:
    """Move a finished run's dataset into place. The caller holds the output's lock."""
    attempt = run.attempt
    staging = staging_folder(run, attempt)
    findings = {
        check.label: files.load(findings_file(run, attempt, position), dict[str, Any])
        for position, check in enumerate(run.job.checks)
    }
    (staging / format.VALIDATION).write_bytes(format.encode_document(findings))
    shards = {
        f"{format.SHARDS}/{shard['name']}": shard["sha256"]
        for shard in format.read_description(staging)["shards"]
    }
    checksums = shards | {name: sha256_of(staging / name) for name in DOCUMENTS}
    with Published(run.output, run.cache) as published:
        changed = published.replace(staging, checksums)
    steps = dict(load_layout(run, attempt).steps)
    seen = [(label, sum(counts.values())) for label, counts in steps.items()]
    files.save(run.cache.record("builds", plan.identity), Receipt(checksums, seen))
    return _summary(plan, steps, written=len(shards.keys() & changed))


def _summary(plan: Plan, steps: dict[str, dict[str, int]], written: int) -> Summary:
    output = plan.recipe.output
    description = format.read_description(output)
    splits = description["splits"]
    empty = [split for split in plan.job.splits if split not in splits]
    return {
        "name": description["name"],
        "output": str(output),
        "kept": sum(split["count"] for split in splits.values()),
        "dropped": sum(description["dropped"].values()),
        "hours": sum(split["duration"] for split in splits.values()) / 3600,
        "splits": {name: split["count"] for name, split in splits.items()},
        "drops": description["dropped"],
        "steps": steps,
        "shards": {"written": written, "reused": len(description["shards"]) - written},
        "checks": {
            label: str(findings.get("summary", "passed"))
            for label, findings in format.read_findings(output).items()
        },
        "warnings": [*plan.warnings, *(f"the split {split!r} is empty" for split in empty)],
    }
