"""Chooses the file of decisions for a recipe that names none, and gives the recipe that key."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import polars as pl
import yaml

from speechbuild.decisions.file import DEFAULT_NAME, read_decisions
from speechbuild.errors import RecipeError
from speechbuild.recipe.model import Recipe
from speechbuild.sources.decided_rows import row_ids_in
from speechbuild.sources.decision_files import applied_last


def choose_file(
    recipe_file: Path, recipe: Recipe, load_ids: Callable[[], pl.Series | None]
) -> Path:
    """Return decisions.jsonl, unless a file of that name is about another corpus."""
    last = applied_last(recipe.output)
    if last and (recipe.folder / last["file"]).is_file():
        return recipe.folder / str(last["file"])
    usual, own = recipe.folder / DEFAULT_NAME, recipe.folder / f"{recipe_file.stem}-{DEFAULT_NAME}"
    if own.exists():
        return own
    with suppress(RecipeError):
        lines = read_decisions(usual).lines.values()
        named = {name for each in lines if each.id for name in (each.id, *row_ids_in(each))}
        ids = load_ids() if named else None
        if not named or (ids is not None and ids.is_in(list(named)).any()):
            return usual
    return own


def add_key(recipe_file: Path, name: str) -> bool:
    """Add `review: NAME` at the end of a recipe. Return False if the file does not allow that."""
    value = name if re.fullmatch(r"\w[\w./-]*", name) else json.dumps(name)
    with suppress(OSError, yaml.YAMLError):
        content = recipe_file.read_bytes()
        newline = b"\r\n" if b"\r\n" in content else b"\n"
        line = f"review: {value}".encode() + newline
        if not content.endswith(b"\n"):
            line = newline + line
        # This loader leaves every value as text.
        before, after = (yaml.load(each, yaml.BaseLoader) for each in (content, content + line))
        if before.get("review") == name:
            return True
        if "review" not in before and after == before | {"review": name}:
            with open(recipe_file, "ab") as file:
                file.write(line)
            return True
    return False
