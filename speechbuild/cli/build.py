"""`speechbuild build`"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from speechbuild.builder import build
from speechbuild.cli import options
from speechbuild.cli.scores import describe_scores
from speechbuild.cli.terminal import changes, counted, hours, inert, reporting_errors, table
from speechbuild.dataset.format import DROPPED, read_dropped


def build_command(
    recipe: options.RecipeFile,
    output: options.Output = None,
    cache: options.CacheFolder = None,
    workers: options.Workers = None,
    device: options.DeviceChoice = options.Device.auto,
    settings: options.Settings = None,
    limit: options.Limit = None,
    accept_changes: options.AcceptChanges = False,
    renumber: options.Renumber = False,
    as_json: options.AsJson = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Run in one process, so that breakpoint() works.")
    ] = False,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Share the build with other hosts, through this luigid."),
    ] = None,
    profile: Annotated[
        bool, typer.Option("--profile", help="Show the time by step, and the overhead.")
    ] = False,
) -> None:
    # Plugins may print, and standard output is for the JSON alone.
    with (
        reporting_errors(as_json, "; the next build goes on from here"),
        redirect_stdout(sys.stderr),
    ):
        summary = build(
            recipe,
            output=output,
            cache=cache,
            workers=workers,
            device=device.value,
            overrides=options.parse_settings(settings),
            limit=limit,
            debug=debug,
            scheduler=scheduler,
            profile=profile,
            accept_changes=accept_changes,
            renumber=renumber,
        )
    print("\n".join(_describe(summary)), file=sys.stderr)
    if as_json:
        print(json.dumps(summary))


def _describe(summary: dict[str, Any]) -> list[str]:
    work = [
        [name, each["computed"], each["reused"], _change(**summary["hours_by_step"][name])]
        for name, each in summary["steps"].items()
    ]
    work.append(["shards", summary["shards"]["written"], summary["shards"]["reused"], ""])
    splits = ", ".join(f"{count:,} {split}" for split, count in summary["splits"].items())
    dropped = f"{summary['dropped']:,}"
    if summary["drops"]:
        dropped += f", each listed in {DROPPED}"
    facts = [
        ["kept", f"{summary['kept']:,} utterances, {hours(summary['hours'])}: {splits}"],
        ["dropped", dropped],
        *(["", line] for line in table(_drops(summary), numbers=(0,))),
        *_review(summary["review"]),
        ["changes", changes(summary["changes"])],
        *summary["checks"].items(),
        ["output", summary["output"]],
    ]
    if "cluster" in summary:
        part = summary["cluster"]
        ran = f"{part['host']} ran {counted(part['tasks'], 'task')}"
        facts.append(["cluster", f"{ran}; {part['publisher']} led"])
    lines = ["", *table([["", "computed", "reused", "hours"], *work], numbers=(1, 2)), ""]
    if "profile" in summary:
        lines += _profile(summary["profile"], list(summary["steps"]))
    lines += describe_scores(summary["scores"])
    lines += table(facts)
    lines += [f"warning: {inert(warning)}" for warning in summary["warnings"]]
    return lines


def _review(counts: dict[str, int] | None) -> list[list[str]]:
    """Return the row on what the decisions of a review did, if there are any."""
    if counts is None:
        return []
    words = {
        "dropped": "dropped",
        "overruled": "kept in spite of a filter",
        "texts": "with a new text",
        "speakers": "with a new speaker",
        "renames": "of the speakers renamed or merged",
    }
    parts = [f"{counts[key]:,} {each}" for key, each in words.items() if counts.get(key)]
    return [["review", ", ".join(parts) or "no decision changes a clip"]]


def _profile(profile: dict[str, Any], steps: list[str]) -> list[str]:
    def row(name: str, seconds: float, setup: float = 0) -> list[str]:
        share = f"{seconds / profile['seconds']:.1%}"
        return [name, f"{seconds:,.2f}", share, f"{setup:,.2f}" if setup >= 0.005 else ""]

    setups, overhead = profile["setup"], profile["overhead"]
    rows = [
        ["", "seconds", "share", "of which setup"],
        *(
            row(label, profile["steps"].get(label, 0) + setups.get(label, 0), setups.get(label, 0))
            for label in steps
        ),
        *(row(*each) for each in profile["checks"].items()),
        row("overhead", sum(overhead.values())),
        *(row(f"  {name}", overhead[name]) for name in sorted(overhead, key=overhead.get)[::-1]),
        row(f"total, with {counted(profile['workers'], 'worker')}", profile["seconds"]),
    ]
    return [*table(rows, numbers=(1, 2, 3)), ""]


def _change(before: float | None, after: float | None) -> str:
    if after is None or after == before:
        return ""
    places = 2 if after >= 10 else 4
    return " → ".join(f"{each:,.{places}f}" for each in (before, after) if each)


def _drops(summary: dict[str, Any]) -> list[list[object]]:
    """Return a row for each reason, with its count and its first case."""
    rows: dict[str, list[object]] = {}
    for line in read_dropped(Path(summary["output"])):
        reason = line["reason"]
        if reason not in rows:
            count = summary["drops"][reason]
            case = f"{line['origin']}: {line['detail']}"
            if count > 1:
                case = f"first at {case}"
            rows[reason] = [count, reason, case.removesuffix(": ")]
        if len(rows) == len(summary["drops"]):
            break
    return list(rows.values())
