"""Runs a check on the staged dataset, unless it has already passed on an equal one."""

from pathlib import Path
from typing import Any

from speechbuild.api.check import Check, CheckFailed
from speechbuild.cache import files
from speechbuild.dataset.format import checksum_of, encode_document, read_description
from speechbuild.dataset.reader import Dataset, open_dataset
from speechbuild.engine.layout import staging_folder
from speechbuild.engine.run import Run
from speechbuild.engine.scalars import as_json
from speechbuild.errors import BuildError, RecipeError, describe
from speechbuild.timesheet import spending

Findings = dict[str, Any]


def findings_file(run: Run, attempt: int, position: int) -> Path:
    return run.scratch(attempt) / "findings" / str(position)


def passed_file(run: Run, attempt: int, position: int) -> Path:
    """dataset.json stands for the dataset, since it has the checksums of the other files."""
    description = read_description(staging_folder(run, attempt))
    # An upgrade that changes nothing else needs no new check.
    del description["provenance"]["speechbuild"]
    identity = checksum_of(description)
    return run.cache.record(run.job.checks[position].shelf, identity, "passed")


def run_check(run: Run, attempt: int, position: int, device: str) -> None:
    spec, staging = run.job.checks[position], staging_folder(run, attempt)
    record = passed_file(run, attempt, position)
    findings = files.load_if_sound(record, Findings)
    if findings is None:
        try:
            check = run.plugin(Check, spec)
            findings = findings_of(check, spec.label, open_dataset(staging), device)
        except CheckFailed as failure:
            raise BuildError(f"the check {spec.label} failed: {failure}") from None
        files.save(record, encode_document(findings))
    # As bytes, which keeps the check's own order of keys.
    files.save(findings_file(run, attempt, position), encode_document(findings))


def findings_of(check: Check, label: str, dataset: Dataset, device: str) -> Findings:
    try:
        with spending(label, "checks"):
            findings: Findings = as_json(dict(check.run(dataset, device) or {}), sort_keys=False)
    except CheckFailed:
        raise
    except RecipeError as error:
        raise RecipeError(f"{label}: {error}") from None
    except Exception as error:
        raise BuildError(f"the check {label} could not run: {describe(error)}") from error
    return findings


def warnings_in(findings: dict[str, Findings]) -> list[str]:
    return [
        f"{label}: {warning}"
        for label, each in findings.items()
        if isinstance(each.get("warnings"), list)
        for warning in each["warnings"]
    ]
