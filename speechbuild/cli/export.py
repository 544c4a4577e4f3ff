"""`speechbuild export`"""

import sys
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from speechbuild.cli import options
from speechbuild.cli.terminal import counted, inert, reporting_errors, show
from speechbuild.errors import explaining_faults
from speechbuild.progress import show_progress


class Target(StrEnum):
    nemo = "nemo"
    lhotse = "lhotse"
    parquet = "parquet"


def export_command(
    folder: options.DatasetFolder,
    to: Annotated[Target, typer.Option(help="A tarred dataset, Shar, or files for Hugging Face.")],
    output: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="By default beside DIR, as DIR-nemo.", callback=options.local
        ),
    ] = None,
    tokenizer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For Orpheus's input_ids. By default the dataset's."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    from speechbuild.export.exporting import export

    with reporting_errors(as_json), explaining_faults(), show_progress(True) as display:
        done = export(folder, to.value, output, tokenizer, partial(display.update, "exporting"))
    line = f"{counted(sum(done['splits'].values()), 'utterance')} in {inert(done['output'])}"
    show(done if as_json else [[line]])
    for note in done["notes"]:
        print(f"note: {inert(note)}", file=sys.stderr)
