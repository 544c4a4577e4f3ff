"""`speechbuild plan`"""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from speechbuild.api.models import allowing_downloads
from speechbuild.cli import options
from speechbuild.cli.terminal import changes, counted, hours, inert, reporting_errors, show, table
from speechbuild.dryrun.summary import dry_run
from speechbuild.errors import explaining_faults
from speechbuild.job import devices
from speechbuild.job.request import load_request
from speechbuild.progress import show_progress
from speechbuild.publish.output import refuse_foreign_output
from speechbuild.sources.scan import scan_recipe


def plan_command(
    recipe: options.RecipeFile,
    output: options.Output = None,
    cache: options.CacheFolder = None,
    workers: options.Workers = None,
    device: options.DeviceChoice = options.Device.auto,
    settings: options.Settings = None,
    limit: options.Limit = None,
    accept_changes: options.AcceptChanges = False,
    renumber: options.Renumber = False,
    download: Annotated[
        bool, typer.Option("--download", help="Fetch any model that is not here yet.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    with reporting_errors(as_json), redirect_stdout(sys.stderr), explaining_faults():
        worker_count = devices.choose_workers(workers)
        request = load_request(
            recipe,
            output=output,
            cache=cache,
            device=device.value,
            overrides=options.parse_settings(settings),
            limit=limit,
            accept_changes=accept_changes,
            renumber=renumber,
            is_dry_run=True,
        )
        refuse_foreign_output(request.recipe.output)
        with allowing_downloads(download):
            scan = scan_recipe(request, devices.count_gpus)
        with show_progress(True) as progress:
            summary = dry_run(scan, worker_count, progress)
    show(summary if as_json else _describe(summary))


def _describe(summary: dict[str, Any]) -> list[list[str]]:
    name = inert(summary["name"])
    warnings = [f"warning: {inert(warning)}" for warning in summary["warnings"]]
    corpus = _corpus(summary["corpus"])
    if summary["up_to_date"]:
        return [[f"{name} is up to date: a build would do nothing."], corpus, warnings]
    work = [*summary["steps"].items(), ("shards", summary["shards"])]
    rows = [[label, _amount(each), each["cached"]] for label, each in work]
    checks = []
    if summary["checks"]:
        checks.append(f"Then, if the dataset is new: {', '.join(summary['checks'])}")
    return [
        [f"{name} needs a build:", *(f"  {inert(reason)}" for reason in summary["reasons"])],
        table([["", "to compute", "cached"], *rows], numbers=(1, 2)),
        [_clips(summary)],
        checks,
        corpus,
        warnings,
    ]


def _clips(summary: dict[str, Any]) -> str:
    if summary["changes_are_exact"]:
        return f"Clips: {changes(summary['changes'])}"
    if not summary["changes_are_bounded"]:
        return "Clips: not known until the cuts or copies are made"
    return f"Clips, at most: {changes(summary['changes'])}"


def _amount(work: dict[str, Any]) -> str:
    least, most = work["at_least"], work["at_most"]
    if most is None:
        return "not known yet"
    if least == most:
        return f"{most:,}"
    return f"{least:,} to {most:,}" if least else f"up to {most:,}"


def _corpus(corpus: dict[str, Any]) -> list[str]:
    unusable = ""
    if corpus["unusable"]:
        unusable = f", and {corpus['unusable']:,} more that cannot be used"
    usable = counted(corpus["rows"] - corpus["unusable"], "utterance")
    names = {"0": "shortest", "50": "median", "100": "longest"}
    percentiles = corpus["percentiles"]
    heading = ["", *(names.get(each, f"{each}%") for each in percentiles)]
    seconds = ["seconds", *(f"{each:,.2f}" for each in percentiles.values())]
    spread = table([heading, seconds], numbers=range(1, len(heading))) if percentiles else []
    return [f"The sources have {usable}, {hours(corpus['hours'])}{unusable}.", *spread]
