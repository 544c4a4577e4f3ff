"""`speechbuild init`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from speechbuild.cli.terminal import counted, inert, reporting_errors
from speechbuild.errors import RecipeError, explaining_faults
from speechbuild.starter.recipes import Purpose, choose_purpose, recipe_text
from speechbuild.starter.recognition import recognise


def init_command(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A corpus's folder, or its list.")],
    purpose: Annotated[
        Purpose | None,
        typer.Option("--for", help="What you will train; by default tts, given text."),
    ] = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where the recipe goes.")] = Path(
        "recipe.yaml"
    ),
) -> None:
    """Recognise the corpus at `path`, and write a first recipe for it."""
    with reporting_errors(as_json=False), explaining_faults():
        if output.exists():
            raise RecipeError(f"{output} exists. Move it, or name another file with --output.")
        # A recipe's folder is resolved too, so the relative path between the two stays valid.
        if path.is_dir():
            path = path.resolve()
            name = path.name
        else:
            path = path.absolute().parent.resolve() / path.name
            name = path.parent.name
        corpus = recognise(path)
        purpose = choose_purpose(corpus, purpose)
        text = recipe_text(corpus, purpose, name, output.absolute().parent.resolve())
        output.parent.mkdir(parents=True, exist_ok=True)
        with open(output, "x", encoding="utf-8") as file:
            file.write(text)
    columns = ", ".join(sorted(corpus.columns)) or "audio alone"
    lines = [
        f"Found {counted(len(corpus.sources), f'{corpus.kind} source')}, with {columns}.",
        f"Wrote {output}, for {purpose}. Next: speechbuild build {shlex.quote(str(output))}",
    ]
    if corpus.faults:
        fault = corpus.faults[0]
        lines.append(
            f"warning: {len(corpus.faults):,} of the first {corpus.rows:,} rows cannot be read. "
            f"{':'.join(map(str, filter(None, fault.origin)))}: {fault.detail}"
        )
    print("\n".join(map(inert, lines)), file=sys.stderr)
