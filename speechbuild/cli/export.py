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
            help="ljspeech (also for Coqui), piper, f5, styletts2, audiofolder, parquet, kaldi, "
            "nemo, nemo-manifest, lhotse, lhotse-cuts, or a plugin's exporter.",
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
    """Export a dataset, and print where it went, the notes and the next command to run."""
    from speechbuild.export.exporting import export_dataset, make_exporter

    with reporting_errors(as_json), explaining_faults(), redirect_stdout(sys.stderr):
        values = _parse_values(settings)
        if tokenizer:
            values["tokenizer"] = tokenizer
        exporter = make_exporter(to, values, files or ())
        with show_progress(True) as display:
            report = partial(display.update, "exporting")
            summary = export_dataset(folder, exporter, output, report)
    show(summary if as_json else [_describe(summary)])
    sys.stdout.flush()
    for note in summary["notes"]:
        print(f"note: {inert(note)}", file=sys.stderr)
    if summary["next"] and not as_json:
        place = f", in {exporter.run_in}" if exporter.run_in else ""
        show([[f"\nNext{place}:", f"  {inert(summary['next'])}"]])


def _describe(summary: dict[str, Any]) -> list[str]:
    """Return the lines that count the utterances and the files."""
    from speechbuild.dataset.format import LEFT_OUT

    utterances = counted(sum(summary["splits"].values()), "utterance")
    lines = [f"{utterances} in {inert(summary['output'])}"]
    if summary["left_out"]:
        lines.append(f"{sum(summary['left_out'].values()):,} left out, each listed in {LEFT_OUT}")
    files = ", ".join(f"{count:,} {verb}" for verb, count in summary["files"].items())
    return [*lines, f"files: {files}"]


def _parse_values(settings: list[str] | None) -> dict[str, Any]:
    """Return the settings of `--set`, with each value read as in a recipe."""
    values: dict[str, Any] = {}
    document = Document(Path(), Path.cwd(), "--set", values)
    for name, text in options.parse_settings(settings).items():
        document.override((name,), text, f"--set {name}={text}")
    return values
