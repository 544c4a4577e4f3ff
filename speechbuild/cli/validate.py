"""`speechbuild validate`"""

import sys
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import inert, reporting_errors, show, table
from speechbuild.dataset.format import VALIDATION
from speechbuild.errors import explaining_faults
from speechbuild.progress import show_progress
from speechbuild.publish.checks import warnings_in
from speechbuild.publish.validate import validate

_MAX_ROWS, _MAX_CELL = 20, 40


def validate_command(
    folder: options.DatasetFolder,
    checks: Annotated[
        list[str] | None,
        typer.Option("--check", metavar="NAME", help="An installed check; by default rnnt."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a setting: rnnt.probe=true."),
    ] = None,
    device: options.DeviceChoice = options.Device.auto,
    as_json: options.AsJson = False,
) -> None:
    with (
        reporting_errors(as_json),
        explaining_faults(),
        redirect_stdout(sys.stderr),
        show_progress(True) as display,
    ):
        overrides = options.parse_settings(settings)
        result = validate(folder, checks or ["rnnt"], overrides, device.value, display)
    blocks = [block for each in result.findings.items() for block in _describe(*each)]
    saved = [] if result.unsaved else [f"The findings are in {inert(folder / VALIDATION)}."]
    show(result.findings if as_json else [*blocks, saved])
    for warning in (*warnings_in(result.findings), *result.warnings):
        print(f"warning: {inert(warning)}", file=sys.stderr)
    if result.unsaved:
        print(f"warning: {VALIDATION} was not written: {inert(result.unsaved)}", file=sys.stderr)
    if any("failure" in findings for findings in result.findings.values()):
        raise typer.Exit(1)


def _describe(name: str, findings: dict[str, Any]) -> list[list[str]]:
    if "failure" in findings:
        return [list(map(inert, f"{name} failed: {findings['failure']}".split("\n")))]
    tables = {
        title: rows
        for title, rows in findings.items()
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)
    }
    return [
        [inert(f"{name}: {findings.get('summary', 'passed')}")],
        *(_table(title, rows) for title, rows in tables.items()),
    ]


def _table(title: str, rows: list[dict[str, Any]]) -> list[str]:
    columns = list(rows[0])
    cells = [[_cell(name, row.get(name)) for name in columns] for row in rows[:_MAX_ROWS]]
    numbers = [at for at, cell in enumerate(rows[0].values()) if isinstance(cell, int | float)]
    if len(rows) > _MAX_ROWS:
        title += f", the first {_MAX_ROWS} of {len(rows):,}"
    return [inert(f"{title}:"), *table([columns, *cells], numbers)]


def _cell(column: str, value: Any) -> Any:
    # An id is whole, so that it can be given to `inspect`.
    if isinstance(value, str) and len(value) > _MAX_CELL and column != "id":
        return f"{value[: _MAX_CELL - 3]}..."
    return "" if value is None else value
