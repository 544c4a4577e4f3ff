"""Lets `splits: {by: speaker}` follow speakers that a step finds or corrects."""

from speechbuild.api.corpus_step import CorpusStep
from speechbuild.api.step import Step, written_names
from speechbuild.recipe.model import Recipe, StepEntry


def find_splitting_step(recipe: Recipe, steps: list[Step]) -> int | None:
    """Return the index of the last step that writes `speaker`, if splits go by speaker.

    Splits are assigned again after that step. Raise RecipeError if a step up to it needs them.
    """
    if recipe.splits.by != "speaker" or not any(recipe.splits.shares.values()):
        return None
    writers = [index for index, step in enumerate(steps) if "speaker" in written_names(step)]
    if not writers:
        return None
    last = recipe.steps[writers[-1]]
    for entry, step in zip(recipe.steps, steps[: writers[-1] + 1], strict=False):
        if _depends_on_splits(entry, step, recipe):
            advice = "Take `split` out of its `only`."
            if entry is not last:
                advice = f"Move it below `{last.label}`."
            raise entry.error(
                f"it depends on the splits, which go by the speakers that `{last.label}` writes. "
                + advice
            )
    return writers[-1]


def _depends_on_splits(entry: StepEntry, step: Step, recipe: Recipe) -> bool:
    if isinstance(step, CorpusStep) and "speaker" not in step.writes:
        return True
    # A split that only a source's own `split` gives is settled from the start.
    if {"train", *recipe.splits.shares}.intersection(entry.only.split):
        return True
    return any("split" in (*each.reads, *each.optional_reads) for each in (step, *step.statistics))
