"""`speechbuild validate`: runs checks on a dataset that is already published."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechbuild.api.check import Check, CheckFailed
from speechbuild.dataset import format
from speechbuild.errors import BuildError, DatasetError, RecipeError, describe
from speechbuild.job.devices import choose_gpus, count_gpus
from speechbuild.job.threads import one_compute_thread
from speechbuild.loader.dataset import Dataset, open_dataset
from speechbuild.locks import lock_output
from speechbuild.progress import Progress
from speechbuild.publish.checks import Findings, findings_of
from speechbuild.publish.findings import replace_findings
from speechbuild.recipe.loader import load_checks
from speechbuild.recipe.model import Entry
from speechbuild.report.pages import update_pages
from speechbuild.sources.scalars import as_json


@dataclass
class Validation:
    #: By the name of each check that ran.
    findings: dict[str, Findings]
    #: Why they are not in validation.json, if they are not.
    unsaved: str | None
    warnings: Sequence[str] = ()


def validate(
    folder: Path, names: Sequence[str], overrides: Mapping[str, str], device: str, display: Progress
) -> Validation:
    """Run checks, and save their findings in the dataset.

    Nothing is taken from a cache, since the shards may have changed under their checksums.
    """
    dataset = open_dataset(folder)
    recorded = _recorded(dataset)
    checks = load_checks(
        {name: recorded.get(name, {}).get("settings") or {} for name in names},
        overrides,
        dataset.path / format.VALIDATION,
    )
    for entry in checks:
        _require_fields(entry, dataset)
    gpus = choose_gpus(device, any(entry.plugin.gpu for entry in checks), count_gpus)
    findings = {}
    for entry in checks:
        display.announce(entry.label)
        # As in a build, so that the two find the same.
        with one_compute_thread():
            findings[entry.label] = _run(entry, dataset, gpus > 0 and entry.plugin.gpu)
    try:
        _save(dataset, findings)
    except (OSError, BuildError, DatasetError) as error:
        return Validation(findings, describe(error))
    has_report = (dataset.path / format.REPORT).exists()
    return Validation(findings, None, update_pages(dataset.path, True) if has_report else [])


def _recorded(dataset: Dataset) -> dict[str, Findings]:
    with suppress(DatasetError):
        found = format.read_findings(dataset.path)
        return {name: each for name, each in found.items() if isinstance(each, dict)}
    return {}


def _require_fields(entry: Entry[Check], dataset: Dataset) -> None:
    arrays = dataset.info["fields"]
    for name in entry.plugin.reads:
        if name not in arrays and name not in dataset.column_names:
            raise RecipeError(
                f"{entry.label} reads {name!r}, which {dataset.path} does not have. Its arrays are "
                f"{', '.join(arrays)}. Change a setting with --set {entry.label}.SETTING=VALUE, or "
                "build with the step that writes it."
            )


def _run(entry: Entry[Check], dataset: Dataset, on_gpu: bool) -> Findings:
    try:
        return findings_of(entry.plugin, entry.label, dataset, "cuda:0" if on_gpu else "cpu")
    except CheckFailed as failure:
        # The settings stay, so that the next run is the same check.
        settings: Any = entry.plugin.model_dump(mode="json", exclude_defaults=True)
        headline = str(failure).partition("\n")[0].removesuffix(":")
        own = {"summary": f"FAILED: {headline}", "failure": str(failure), "settings": settings}
        return {**own, **as_json(dict(failure.findings), sort_keys=False), **own}


def _save(dataset: Dataset, findings: dict[str, Findings]) -> None:
    with lock_output(dataset.path):
        format.refuse_half_published(dataset.path)
        if format.read_description(dataset.path) != dataset.info:
            raise DatasetError("the dataset was rebuilt while it was being checked")
        replace_findings(dataset.path, _recorded(dataset) | findings)
