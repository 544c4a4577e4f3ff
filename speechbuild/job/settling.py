"""Settles a recipe, once its steps are prepared: what it inherits, its devices, and its job."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Step, wants_gpu
from speechbuild.decisions.file import Decisions
from speechbuild.errors import RecipeError
from speechbuild.job.devices import choose_gpus
from speechbuild.job.fingerprints import Fingerprinter
from speechbuild.job.job import Job
from speechbuild.job.maker import JobMaker
from speechbuild.job.request import Request
from speechbuild.recipe.ancestry import Ancestor
from speechbuild.recipe.chain import Chain
from speechbuild.recipe.model import Recipe


@dataclass(frozen=True)
class SettledRecipe:
    job: Job
    #: Prepared, in the order of the recipe.
    steps: list[Step]
    #: By their names in dataset.json.
    statistics: dict[str, Statistic]
    #: The dataset that the recipe extends.
    ancestor: Ancestor | None
    gpus: int
    #: By title: what went into each fingerprint, from which a dry run tells what changed.
    ingredients: dict[str, dict[str, Any]]


def load_ancestor(recipe: Recipe) -> Ancestor | None:
    """Return the dataset that a recipe extends, if it extends one."""
    if not recipe.extends:
        return None
    where = recipe.places["extends"]
    ancestor = Ancestor(recipe.extends, where, recipe.output)
    if recipe.renumber and ancestor.is_own:
        raise RecipeError(f"{where}: extends: it keeps the numbers that --renumber would forget")
    return ancestor


def settle_recipe(
    request: Request,
    chain: Chain,
    ancestor: Ancestor | None,
    decisions: Decisions,
    fingerprinter: Fingerprinter,
    count_gpus: Callable[[], int],
) -> SettledRecipe:
    """Check the statistics against `extends`, choose the devices, and make the job."""
    recipe = request.recipe
    statistics = {each.name: each for each in chain.statistics}
    for entry, step in zip(recipe.steps, chain.steps, strict=True):
        statistics |= {f"{entry.label}.{each.name}": each for each in step.statistics}
    if ancestor:
        for title, statistic in statistics.items():
            ancestor.check(title, statistic)
        unused = (cls for cls in recipe.statistics if cls.name not in statistics)
        ancestor.drop_unwanted(cls.model_construct() for cls in unused)
    is_wanted = any(map(wants_gpu, chain.steps)) or any(each.plugin.gpu for each in recipe.checks)
    gpus = choose_gpus(request.device, is_wanted, count_gpus)
    maker = JobMaker(fingerprinter, "cuda" if gpus else "cpu")
    job = maker.make(recipe, chain, ancestor, decisions)
    return SettledRecipe(job, chain.steps, statistics, ancestor, gpus, maker.ingredients)
