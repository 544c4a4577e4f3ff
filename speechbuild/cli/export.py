"""`speechbuild export`"""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import counted, inert, reporting_errors, show
from speechbuild.errors import explaining_faults
from speechbuild.progress import show_progress
from speechbuild.recipe.document import Document


def export_command(
    folder: options.DatasetFolder,
    to: Annotated[
        str,
        typer.Option(
            metavar="FORMAT",
            help="nemo, lhotse, parquet, or another exporter that `speechbuild plugins` lists.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="By default beside DIR, as DIR-nemo.", callback=options.local
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Give the exporter a setting."),
    ] = None,
    tokenizer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Short for --set tokenizer=NAME.")
    ] = None,
    files: Annotated[
        list[Path] | None, typer.Option("--file", metavar="FILE", help="A local plugin to include.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Export a dataset, and print where it went and the exporter's notes."""
    from speechbuild.export.exporting import export_dataset, make_exporter

    with reporting_errors(as_json), explaining_faults(), redirect_stdout(sys.stderr):
        values = _parse_values(settings)
        if tokenizer:
            values["tokenizer"] = tokenizer
        exporter = make_exporter(to, values, files or ())
        with show_progress(True) as display:
            report = partial(display.update, "exporting")
            summary = export_dataset(folder, exporter, output, report)
    if as_json:
        show(summary)
    else:
        utterances = counted(sum(summary["splits"].values()), "utterance")
        show([[f"{utterances} in {inert(summary['output'])}"]])
    for note in summary["notes"]:
        print(f"note: {inert(note)}", file=sys.stderr)


def _parse_values(settings: list[str] | None) -> dict[str, Any]:
    """Return the settings of `--set`, with each value read as in a recipe."""
    values: dict[str, Any] = {}
    document = Document(Path(), Path.cwd(), "--set", values)
    for name, text in options.parse_settings(settings).items():
        document.override((name,), text, f"--set {name}={text}")
    return values
