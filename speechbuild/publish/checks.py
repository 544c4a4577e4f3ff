"""Runs a check on the staged dataset, unless it has already passed on an equal one."""

from pathlib import Path
from typing import Any

from speechbuild.api.check import Check, CheckFailed
from speechbuild.cache import files
from speechbuild.dataset.format import checksum_of, encode_document, read_description
from speechbuild.errors import BuildError, RecipeError, describe
from speechbuild.job.run import Run
from speechbuild.loader.dataset import Dataset, open_dataset
from speechbuild.profiler import timed
from speechbuild.sources.scalars import as_json

Findings = dict[str, Any]


def passed_file(run: Run, attempt: int, check_index: int) -> Path:
    """Return the file of the cache that shows that a check passed on an equal dataset.

    dataset.json stands for the dataset, since it has the checksums of the other files.
    """
    description = read_description(run.paths.attempt(attempt).staging)
    # An upgrade that changes nothing else needs no new check.
    del description["provenance"]["speechbuild"]
    identity = checksum_of(description)
    return run.cache.record(run.job.checks[check_index].namespace, identity, "passed")


def run_check(run: Run, attempt: int, check_index: int, device: str) -> None:
    """Write a check's findings to the run's folder, or raise BuildError if it fails."""
    spec, staging = run.job.checks[check_index], run.paths.attempt(attempt).staging
    record = passed_file(run, attempt, check_index)
    findings = files.load_if_sound(record, Findings)
    if findings is None:
        try:
            check = run.plugins.load(Check, spec)
            findings = findings_of(check, spec.label, open_dataset(staging), device)
        except CheckFailed as failure:
            raise BuildError(f"the check {spec.label} failed: {failure}") from None
        files.save(record, encode_document(findings))
    # As bytes, which keeps the check's own order of keys.
    files.save(run.paths.attempt(attempt).findings(check_index), encode_document(findings))


def findings_of(check: Check, label: str, dataset: Dataset, device: str) -> Findings:
    """Run a check, and return its findings as JSON values."""
    try:
        with timed(label, "checks"):
            findings: Findings = as_json(dict(check.run(dataset, device) or {}), sort_keys=False)
    except CheckFailed:
        raise
    except RecipeError as error:
        raise RecipeError(f"{label}: {error}") from None
    except Exception as error:
        raise BuildError(f"the check {label} could not run: {describe(error)}") from error
    return findings


def warnings_in(findings: dict[str, Findings]) -> list[str]:
    """Return the warnings of all checks, each with its check's label."""
    return [
        f"{label}: {warning}"
        for label, each in findings.items()
        if isinstance(each.get("warnings"), list)
        for warning in each["warnings"]
    ]
