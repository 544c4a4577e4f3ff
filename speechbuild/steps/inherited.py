"""Finds a statistic's value in the dataset that the recipe extends."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from speechbuild.cache import files
from speechbuild.dataset.numbers import is_numbering
from speechbuild.job.job import Job
from speechbuild.job.run import Run


def title_of(job: Job, step_index: int, name: str) -> str:
    """Return a statistic's name in dataset.json. One that a step asks for has the step's label."""
    if step_index == len(job.steps):
        return name
    return f"{job.steps[step_index].plugin.label}.{name}"


@lru_cache(maxsize=1)
def load_inherited(file: Path) -> dict[str, Any]:
    """Return the statistics of the dataset that the recipe extends, by title."""
    return files.load(file, dict[str, Any])


def inherited_value(run: Run, step_index: int, name: str) -> Any:
    """Return a statistic's old value, or None.

    A step finds its value though its label went from `text` to `text-2`, or back.
    """
    job, inherited = run.job, load_inherited(run.paths.inherited)
    title = title_of(job, step_index, name)
    if title in inherited or step_index == len(job.steps):
        return inherited.get(title)
    alike = re.compile(rf"{re.escape(job.steps[step_index].plugin.name)}(-\d+)?\.{re.escape(name)}")
    taken = {title_of(job, index, name) for index, step in enumerate(job.steps) if step.statistics}
    left = [
        value for each, value in inherited.items() if alike.fullmatch(each) and each not in taken
    ]
    if left and all(value == left[0] for value in left):
        return left[0]
    return None


def hand_on(value: Any) -> Any:
    """Return an old value that this recipe does not compute, as the new dataset keeps it.

    Such a numbering may lack symbols, so it loses the keys by which a reader would apply it.
    """
    if not is_numbering(value):
        return value
    return {key: each for key, each in value.items() if key not in ("gives", "counts")}
