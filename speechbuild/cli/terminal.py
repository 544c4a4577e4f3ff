"""What the commands share: exit statuses, and tables."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from speechbuild.errors import SpeechbuildError
from speechbuild.redaction import inert as inert

_INTERRUPTED = 130


@contextmanager
def reporting_errors(as_json: bool, if_interrupted: str = "") -> Iterator[None]:
    """Print a SpeechbuildError or an interrupt as one message, and exit with its status."""
    try:
        yield
    except SpeechbuildError as error:
        message, status = str(error), error.exit_status
    except KeyboardInterrupt:
        message, status = f"interrupted{if_interrupted}", _INTERRUPTED
    else:
        return
    print("error:", message, file=sys.stderr)
    if as_json:
        print(json.dumps({"error": message}))
    raise typer.Exit(status)


def show(result: dict[str, Any] | list[list[str]]) -> None:
    """Print an object as JSON, or blocks of lines."""
    if isinstance(result, dict):
        text = json.dumps(result)
    else:
        text = "\n\n".join("\n".join(block) for block in result if block)
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def table(rows: Sequence[Sequence[object]], numbers: Sequence[int] = ()) -> list[str]:
    """Return lines of aligned cells. The columns in `numbers` are aligned to the right."""
    cells = [[f"{cell:,}" if type(cell) is int else inert(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if column in numbers else cell.ljust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in `1 shard` or `2,000 shards`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def changes(counts: dict[str, int]) -> str:
    """Describe how a dataset differs from the one that it replaces."""
    if not any(counts.values()):
        return "none"
    return "{added:,} added, {removed:,} removed, {changed:,} changed, {moved:,} moved".format(
        **counts
    )


def size(count: int) -> str:
    """Return a number of bytes in the largest decimal unit that it fills."""
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count} B"


def hours(amount: float) -> str:
    """Return a number of hours as text, with the seconds too if it is under one hour."""
    if amount >= 1:
        return f"{amount:,.2f} hours"
    return f"{amount:.3f} hours ({amount * 3600:,.0f} s)"
