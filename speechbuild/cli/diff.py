"""`speechbuild diff`"""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import changes, inert, reporting_errors, show, table
from speechbuild.diff.summary import compare_datasets
from speechbuild.errors import explaining_faults

_LINES_SHOWN, _SYMBOLS_SHOWN = 10, 5


def diff_command(
    old: Annotated[
        Path, typer.Argument(metavar="OLD", help="A built dataset.", callback=options.local)
    ],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="Another.", callback=options.local)],
    as_json: options.AsJson = False,
) -> None:
    """Print how the second dataset differs from the first."""
    with reporting_errors(as_json), explaining_faults():
        found = compare_datasets(old.expanduser(), new.expanduser())
    if as_json:
        show(found)
        return
    show(
        [
            [f"Changes of clips: {changes(found['changes'])}"],
            *(_clips(kind, clips) for kind, clips in found["clips"].items()),
            _fields(found["clips"]["changed"]),
            *(_hours(column, hours) for column, hours in found["hours"].items()),
            [inert(line) for line in found["settings"]],
            [inert(_numbering(name, change)) for name, change in found["numberings"].items()],
        ]
    )


def _clips(kind: str, clips: list[dict[str, Any]]) -> list[str]:
    rows = [[kind, clip["id"], _note_on(clip)] for clip in clips[:_LINES_SHOWN]]
    return table(rows) + _more(len(clips))


def _note_on(clip: dict[str, Any]) -> str:
    if "old_split" in clip:
        return f"{clip['old_split']} → {clip['split']}"
    return ", ".join(clip.get("fields") or [clip.get("split", "")])


def _fields(changed: list[dict[str, Any]]) -> list[str]:
    """Return a count for each field, where the list of changed clips is cut short."""
    if len(changed) <= _LINES_SHOWN:
        return []
    counts = Counter(field for clip in changed for field in clip["fields"])
    return table([["field", "changed in"], *counts.most_common()], numbers=(1,))


def _hours(column: str, hours: dict[str, dict[str, float]]) -> list[str]:
    """Return the hours that differ, the greatest difference first."""
    gains = {name: each["new"] - each["old"] for name, each in hours.items()}
    names = sorted(filter(gains.get, gains), key=lambda name: -abs(gains[name]))
    if not names:
        return []
    rows = [
        [name, f"{hours[name]['old']:,.4f}", f"{hours[name]['new']:,.4f}", f"{gains[name]:+,.4f}"]
        for name in names[:_LINES_SHOWN]
    ]
    heading = [column, "old hours", "new hours", "change"]
    return table([heading, *rows], numbers=(1, 2, 3)) + _more(len(names))


def _numbering(name: str, change: dict[str, Any]) -> str:
    parts = []
    for kind, symbols in change.items():
        if symbols:
            examples = ", ".join(map(repr, list(symbols)[:_SYMBOLS_SHOWN]))
            ellipsis = ", ..." if len(symbols) > _SYMBOLS_SHOWN else ""
            parts.append(f"{len(symbols):,} {kind} ({examples}{ellipsis})")
    return f"{name}: {'; '.join(parts)}"


def _more(count: int) -> list[str]:
    if count <= _LINES_SHOWN:
        return []
    return [f"and {count - _LINES_SHOWN:,} more, which --json lists"]
