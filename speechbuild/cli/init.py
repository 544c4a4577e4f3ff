"""`speechbuild init`"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from speechbuild.cli.first_rows import first_rows
from speechbuild.cli.terminal import counted, inert, reporting_errors
from speechbuild.errors import RecipeError, explaining_faults
from speechbuild.redaction import redact_urls
from speechbuild.starter.cleaning import Cleaning, plan_cleaning
from speechbuild.starter.recipes import Purpose, choose_purpose, recipe_text
from speechbuild.starter.recognition import Corpus, recognise
from speechbuild.starter.unread_lists import unread_lists


def init_command(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A corpus's folder, or its list.")],
    purpose: Annotated[
        Purpose | None,
        typer.Option("--for", help="What you will train; by default tts, given text."),
    ] = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where the recipe goes.")] = Path(
        "recipe.yaml"
    ),
    clean: Annotated[
        bool, typer.Option("--clean", help="Add the steps that find bad clips and copies.")
    ] = False,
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
        unread = list(unread_lists(path, corpus))
        purpose = choose_purpose(corpus, purpose)
        cleaning = plan_cleaning(corpus) if clean else Cleaning([], {})
        home = output.absolute().parent.resolve()
        text = recipe_text(corpus, purpose, name, home, cleaning.lines)
        output.parent.mkdir(parents=True, exist_ok=True)
        with open(output, "x", encoding="utf-8") as file:
            file.write(text)
    columns = ", ".join(sorted(corpus.columns)) or "audio alone"
    folder = path if path.is_dir() else path.parent
    lines = [
        f"Found {counted(len(corpus.parts), f'{corpus.kind} source')}, with {columns}.",
        "",
        *first_rows(corpus, str(folder)),
        "",
        *(f"not read: {file.relative_to(path)}: {reason}" for file, reason in unread),
        *(
            f"warning: {part.describe_faults()}".replace(f"{folder}/", "")
            for part in corpus.parts
            if part.faults
        ),
        *(f"commented out: {step}: {why}" for step, why in cleaning.unavailable.items()),
        f"Wrote {output}, for {purpose}. Next: {_next_step(corpus, output)}",
    ]
    text = "\n".join(inert(redact_urls(line.replace("\n", " "))) for line in lines)
    print(text, file=sys.stderr)


def _next_step(corpus: Corpus, output: Path) -> str:
    command = f"speechbuild build {shlex.quote(str(output))}"
    needed = next((fault.needs_setting for fault in corpus.faults if fault.needs_setting), None)
    if needed:
        return f"decide on `{needed}` in it, and then: {command}"
    return command
