"""Lets splits follow the speakers that a step finds or corrects, or the pieces that it cuts."""

from speechbuild.api.corpus_step import CorpusStep
from speechbuild.api.step import Step, written_names
from speechbuild.recipe.model import Recipe, StepEntry


def find_splitting_step(recipe: Recipe, steps: list[Step]) -> int | None:
    """Return the index of the last step that writes the field which the splits go by.

    Splits are assigned again after that step. Raise RecipeError if a step up to it needs them.
    """
    field = recipe.splits.follows
    if field is None or not any(recipe.splits.shares.values()):
        return None
    writers = [index for index, step in enumerate(steps) if field in written_names(step)]
    if not writers:
        return None
    last = recipe.steps[writers[-1]]
    for entry, step in zip(recipe.steps, steps[: writers[-1] + 1], strict=False):
        if _depends_on_splits(entry, step, recipe):
            advice = "Take `split` out of its `only`."
            if entry is not last:
                advice = f"Move it below `{last.label}`."
            raise entry.error(
                f"it depends on the splits, which go by the {recipe.splits.by}s that "
                f"`{last.label}` gives. {advice}"
            )
    return writers[-1]


def _depends_on_splits(entry: StepEntry, step: Step, recipe: Recipe) -> bool:
    if isinstance(step, CorpusStep) and recipe.splits.follows not in step.writes:
        return True
    # A split that only a source's own `split` gives is settled from the start.
    if {"train", *recipe.splits.shares}.intersection(entry.only.split):
        return True
    return any("split" in (*each.reads, *each.optional_reads) for each in (step, *step.statistics))
