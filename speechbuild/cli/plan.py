"""`speechbuild plan`"""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import typer

from speechbuild.api.models import allowing_downloads
from speechbuild.builder import explaining_faults, load_call, usable_cores
from speechbuild.cli import options
from speechbuild.cli.terminal import changes, counted, hours, inert, reporting_errors, show, table
from speechbuild.engine.plan import Plan
from speechbuild.forecast.summary import forecast
from speechbuild.progress import show_progress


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
        loaded = load_call(recipe, output, cache, workers, options.parse_settings(settings), limit)
        loaded = replace(loaded, accept_changes=accept_changes, renumber=renumber)
        with allowing_downloads(download):
            plan = Plan(loaded, device.value, limit, dry=True)
        with show_progress(True) as display:
            plan.on_hashing = partial(display.update, "hashing audio")
            summary = forecast(plan, workers or usable_cores())
    show(summary if as_json else _describe(summary))


def _describe(summary: dict[str, Any]) -> list[list[str]]:
    name = inert(summary["name"])
    warnings = [f"warning: {inert(warning)}" for warning in summary["warnings"]]
    corpus = _corpus(summary["corpus"])
    if summary["up_to_date"]:
        return [[f"{name} is up to date: a build would do nothing."], corpus, warnings]
    work = [*summary["steps"].items(), ("shards", summary["shards"])]
    rows = [[label, _amount(each), each["cached"]] for label, each in work]
    checks = [f"Then, if the dataset is new: {', '.join(summary['checks'])}"] * bool(
        summary["checks"]
    )
    certainty = "" if summary["changes_are_exact"] else ", at most"
    return [
        [f"{name} needs a build:", *(f"  {inert(reason)}" for reason in summary["reasons"])],
        table([["", "to compute", "cached"], *rows], numbers=(1, 2)),
        [f"Clips{certainty}: {changes(summary['changes'])}"],
        checks,
        corpus,
        warnings,
    ]


def _amount(work: dict[str, Any]) -> str:
    least, most = work["at_least"], work["at_most"]
    if most is None:
        return "not known yet"
    if least == most:
        return f"{most:,}"
    return f"{least:,} to {most:,}" if least else f"up to {most:,}"


def _corpus(corpus: dict[str, Any]) -> list[str]:
    unusable = f", and {corpus['unusable']:,} more that cannot be used" * bool(corpus["unusable"])
    usable = counted(corpus["rows"] - corpus["unusable"], "utterance")
    names = {"0": "shortest", "50": "median", "100": "longest"}
    percentiles = corpus["percentiles"]
    heading = ["", *(names.get(each, f"{each}%") for each in percentiles)]
    seconds = ["seconds", *(f"{each:,.2f}" for each in percentiles.values())]
    spread = table([heading, seconds], numbers=range(1, len(heading))) if percentiles else []
    return [f"The sources have {usable}, {hours(corpus['hours'])}{unusable}.", *spread]
