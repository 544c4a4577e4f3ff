"""`speechbuild build`"""

import json
import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from speechbuild.builder import build
from speechbuild.cli.terminal import hours, inert, reporting_errors, table
from speechbuild.dataset.format import DROPPED, read_dropped
from speechbuild.errors import RecipeError


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def build_command(
    recipe: Annotated[Path, typer.Argument(metavar="RECIPE", help="The recipe's YAML file.")],
    output: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the dataset goes.")
    ] = None,
    cache: Annotated[Path | None, typer.Option(metavar="DIR", help="The cache to use.")] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Worker processes; by default one per core.")
    ] = None,
    device: Annotated[Device, typer.Option(help="Where models run.")] = Device.auto,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a setting: trim.top_db=40."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", help="Try the first N rows of each source, in OUTPUT-trial."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Build a dataset, redoing only what changed."""
    # Plugins may print, and standard output is for the JSON alone.
    with reporting_errors(as_json), redirect_stdout(sys.stderr):
        summary = build(
            recipe,
            output=output,
            cache=cache,
            workers=workers,
            device=device.value,
            overrides=dict(map(_parse_setting, settings or ())),
            limit=limit,
        )
    print("\n".join(_describe(summary)), file=sys.stderr)
    if as_json:
        print(json.dumps(summary))


def _parse_setting(text: str) -> tuple[str, str]:
    target, equals, value = text.partition("=")
    if not equals:
        raise RecipeError(f"--set {text}: expected NAME=VALUE, as in trim.top_db=40")
    return target.strip(), value


def _describe(summary: dict[str, Any]) -> list[str]:
    work = [[name, each["computed"], each["reused"]] for name, each in summary["steps"].items()]
    work.append(["shards", summary["shards"]["written"], summary["shards"]["reused"]])
    splits = ", ".join(f"{count:,} {split}" for split, count in summary["splits"].items())
    facts = [
        ["kept", f"{summary['kept']:,} utterances, {hours(summary['hours'])}: {splits}"],
        [
            "dropped",
            f"{summary['dropped']:,}" + f", each listed in {DROPPED}" * bool(summary["drops"]),
        ],
        *(["", line] for line in table(_drops(summary), numbers=(0,))),
        *summary["checks"].items(),
        ["output", summary["output"]],
    ]
    return [
        "",
        *table([["", "computed", "reused"], *work], numbers=(1, 2)),
        "",
        *table(facts),
        *(f"warning: {inert(warning)}" for warning in summary["warnings"]),
    ]


def _drops(summary: dict[str, Any]) -> list[list[object]]:
    """For each reason: its count, and its first case."""
    rows: dict[str, list[object]] = {}
    for line in read_dropped(Path(summary["output"])):
        reason = line["reason"]
        if reason not in rows:
            count = summary["drops"][reason]
            case = f"{'first at ' * (count > 1)}{line['origin']}: {line['detail']}"
            rows[reason] = [count, reason, case.removesuffix(": ")]
        if len(rows) == len(summary["drops"]):
            break
    return list(rows.values())
