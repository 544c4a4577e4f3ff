"""`speechbuild report`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import inert, reporting_errors, show
from speechbuild.dataset.format import REPORT
from speechbuild.errors import explaining_faults
from speechbuild.report.pages import write_report


def report_command(
    folder: options.DatasetFolder,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"By default DIR/{REPORT}.", callback=options.local),
    ] = None,
) -> None:
    """Write a dataset's report, with what its codes decode to, and print its path."""
    target = output or folder / REPORT
    with reporting_errors(as_json=False), explaining_faults():
        warnings = write_report(folder, target)
    for warning in warnings:
        print(f"warning: {inert(warning)}", file=sys.stderr)
    show([[inert(target)]])
