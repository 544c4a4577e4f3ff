"""Reads a recipe's decisions, and refuses a build that would leave some unread."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from speechbuild.dataset import format
from speechbuild.decisions.file import DEFAULT_NAME, Decisions, read_decisions
from speechbuild.errors import DatasetError, RecipeError
from speechbuild.recipe.model import Recipe
from speechbuild.sources.decided_rows import row_ids_in
from speechbuild.sources.scanned_rows import ScannedRow
from speechbuild.sources.source_scan import SourceScan


def load_decisions(recipe: Recipe) -> Decisions:
    """Return the decisions that a recipe names, which may be none."""
    if not isinstance(recipe.review, Path):
        return Decisions(recipe.folder / DEFAULT_NAME, {}, "")
    if not recipe.review.exists() and applied_last(recipe.output):
        raise RecipeError(
            f"{recipe.places['review']}: review: {recipe.review} does not exist, and the dataset "
            "was built with decisions. Put the file back, or write `review: false` to do without."
        )
    return read_decisions(recipe.review)


def applied_last(output: Path) -> dict[str, Any] | None:
    """Return what the dataset in an output records of the decisions that it was built with."""
    with suppress(DatasetError, LookupError, TypeError):
        return dict(format.read_description(output)["provenance"]["review"])
    return None


def refuse_unread_decisions(recipe: Recipe, sources: Sequence[SourceScan]) -> None:
    """Raise RecipeError if a recipe names no file of decisions, and one is about its corpus."""
    if recipe.review is False or (recipe.review and recipe.review.exists()):
        return
    last = applied_last(recipe.output)
    for decisions in _files_beside(recipe, last):
        name = os.path.relpath(decisions.path, recipe.folder)
        rows = (row for source in sources for row in source.usable_rows())
        if (last and last["file"] == name) or _is_about(decisions, rows):
            raise RecipeError(
                f"{recipe.places['review']}: {name} has decisions about this corpus, which the "
                f"recipe would leave out. Write `review: {name}` in the recipe to apply them, or "
                "`review: false` to do without."
            )


def _files_beside(recipe: Recipe, last: dict[str, Any] | None) -> Iterator[Decisions]:
    paths = set(recipe.folder.glob(f"*{DEFAULT_NAME}"))
    if last:
        paths.add(recipe.folder / last["file"])
    for path in sorted(paths):
        try:
            decisions = read_decisions(path)
        except RecipeError:
            # A damaged file of decisions must not pass for a corpus's own list.
            if path.is_file() and b'"action"' in path.read_bytes().partition(b"\n")[0]:
                raise
            continue
        if decisions.lines:
            yield decisions


def _is_about(decisions: Decisions, rows: Iterable[ScannedRow]) -> bool:
    """Tell whether the decisions name one of these rows, or one of their speakers."""
    lines = decisions.lines.values()
    ids = {name for each in lines if each.is_about_a_clip for name in row_ids_in(each)}
    speakers = {each.speaker for each in lines if each.to}
    has_speakers = False
    for row in rows:
        speaker = row.fields.get("speaker")
        has_speakers = has_speakers or bool(speaker)
        if row.id in ids or str(speaker) in speakers:
            return True
    # Speakers that a step finds are not known yet.
    return not ids and not has_speakers
