"""`speechbuild init`"""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from speechbuild.cli.first_rows import first_rows
from speechbuild.cli.terminal import counted, inert, reporting_errors
from speechbuild.errors import RecipeError, explaining_faults
from speechbuild.extras import is_installed
from speechbuild.redaction import redact_urls
from speechbuild.starter.cleaning import Cleaning, plan_cleaning
from speechbuild.starter.cutting import Cutting, plan_cutting
from speechbuild.starter.purposes import Purpose, choose_purpose
from speechbuild.starter.recipes import name_beside_export, recipe_text
from speechbuild.starter.recognition import Corpus, recognise
from speechbuild.starter.unread_lists import unread_lists


def init_command(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A corpus's folder, or its list.")],
    purpose: Annotated[
        Purpose | None,
        typer.Option(
            "--for", help="What you will train; by default tts, given text or long audio."
        ),
    ] = None,
    output: Annotated[Path, typer.Option(metavar="FILE", help="Where the recipe goes.")] = Path(
        "recipe.yaml"
    ),
    clean: Annotated[
        bool, typer.Option("--clean", help="Add the steps that find bad clips and copies.")
    ] = False,
    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="The language of long recordings, such as ru."),
    ] = None,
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
        name = name_beside_export(name, path if path.is_dir() else path.parent)
        purpose = choose_purpose(corpus, purpose)
        home = output.absolute().parent.resolve()
        cutting = plan_cutting(corpus, purpose, language)
        corpus.files_read |= cutting.texts.books | cutting.texts.refused.keys()
        unread = [(Path(file), why) for file, why in cutting.texts.refused.items()]
        unread += unread_lists(path, corpus)
        cleaning = plan_cleaning(corpus, cutting.steps) if clean else Cleaning([], {})
        text = recipe_text(corpus, purpose, name, home, cutting, cleaning.lines)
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
        *_describe_cutting(corpus, cutting),
        *(f"not read: {os.path.relpath(file, folder)}: {reason}" for file, reason in unread),
        *(
            f"warning: {part.describe_faults()}".replace(f"{folder}/", "")
            for part in corpus.parts
            if part.faults
        ),
        *(f"warning: {warning}" for warning in cutting.warnings),
        *(f"commented out: {step}: {why}" for step, why in cleaning.unavailable.items()),
        f"Wrote {output}, for {purpose}. Next: {_next_step(corpus, cutting, output)}",
    ]
    text = "\n".join(inert(redact_urls(line.replace("\n", " "))) for line in lines)
    print(text, file=sys.stderr)


def _describe_cutting(corpus: Corpus, cutting: Cutting) -> list[str]:
    """Return a sentence on how long recordings become clips, if the recipe cuts any."""
    if not (corpus.long_rows and cutting.steps):
        return []
    how = "`split` cuts them at pauses"
    if "segment" in cutting.steps:
        books = sorted({os.path.basename(book) for book in cutting.texts.books})
        how = f"`segment` cuts them by {', '.join(books[:3]) or 'their text'}"
    elif "transcribe" in cutting.steps:
        how += ", and `transcribe` gives the text"
    longest = max(seconds for _, seconds in corpus.long_rows)
    return [f"Recordings are up to {longest:,.0f} s long. {how}."]


def _next_step(corpus: Corpus, cutting: Cutting, output: Path) -> str:
    command = f"speechbuild build {shlex.quote(str(output))}"
    missing = ",".join(extra for extra in sorted(cutting.extras) if not is_installed(extra))
    if missing:
        command = f"pip install '.[{missing}]' in your clone of speechbuild, and then: {command}"
    needed = next((fault.needs_setting for fault in corpus.faults if fault.needs_setting), None)
    if needed:
        return f"decide on `{needed}` in it, and then: {command}"
    return command
