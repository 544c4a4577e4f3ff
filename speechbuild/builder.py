"""`speechbuild.build`: plan, run what is missing, publish."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from speechbuild.cache.files import CacheDamage
from speechbuild.cache.locks import using_shelves
from speechbuild.engine import output as outputs
from speechbuild.engine.plan import Plan
from speechbuild.engine.publishing import Summary, begin, publish, summary_if_current
from speechbuild.errors import BuildError, RecipeError, describe
from speechbuild.progress import Progress, show_progress
from speechbuild.recipe.loader import load_recipe
from speechbuild.recipe.model import TRIAL, Recipe
from speechbuild.report.pages import update_pages
from speechbuild.timesheet import keeping_time, spending

StrPath = str | os.PathLike[str]


def build(
    recipe: StrPath,
    *,
    output: StrPath | None = None,
    cache: StrPath | None = None,
    workers: int | None = None,
    device: str = "auto",
    overrides: Mapping[str, Any] | None = None,
    limit: int | None = None,
    progress: bool = True,
    debug: bool = False,
    scheduler: str | None = None,
    profile: bool = False,
    accept_changes: bool = False,
    renumber: bool = False,
) -> dict[str, Any]:
    """Build a recipe, and return the summary that `speechbuild build --json` prints.

    `overrides` is `--set`, as in `{"trim.top_db": 40}`; a string is read as YAML. `debug` runs
    every step in this process. `scheduler` is the URL of `luigid`, to share the build with every
    host that makes the same call. `profile` adds where the time went. `accept_changes` publishes
    even if rows were lost or held-out audio moved into train, and `renumber` numbers tokens,
    speakers and labels afresh. Raises RecipeError for a wrong recipe or call, and BuildError if the
    build or a check fails.
    """
    with explaining_faults(), keeping_time() as timesheet, spending("planning"):
        loaded = load_call(recipe, output, cache, workers, overrides, limit)
        loaded = replace(loaded, accept_changes=accept_changes, renumber=renumber)
        outputs.refuse_busy_output(loaded.output)
        cores = workers or usable_cores()
        if scheduler is None:
            summary = _build_alone(Plan(loaded, device, limit), cores, progress, debug)
        elif debug:
            raise RecipeError("--debug runs in one process, and so cannot take --scheduler")
        else:
            from speechbuild.cluster.host import build_together

            with show_progress(progress) as display:
                summary = build_together(loaded, scheduler, cores, device, limit, display)
    return summary | {"profile": timesheet.profile()} if profile else summary


def _build_alone(plan: Plan, workers: int, progress: bool, debug: bool) -> Summary:
    recipe = plan.recipe
    with show_progress(progress, plain=debug) as display:
        plan.on_hashing = partial(display.update, "hashing audio")
        if summary := summary_if_current(plan):
            outputs.clear_leftovers(recipe.output)
        else:
            summary = _carry_out(plan, workers, display, debug)
        summary["warnings"] += update_pages(recipe.output, recipe.report, summary)
        return summary


def load_call(
    recipe: StrPath,
    output: StrPath | None,
    cache: StrPath | None,
    workers: int | None,
    overrides: Mapping[str, Any] | None,
    limit: int | None,
) -> Recipe:
    """The recipe as a call's options make it."""
    for name, number in (("workers", workers), ("limit", limit)):
        if number is not None and number < 1:
            raise RecipeError(f"{name} should be 1 or more, not {number}")
    loaded = load_recipe(
        Path(recipe).expanduser(),
        output=None if output is None else Path(output).expanduser(),
        cache=None if cache is None else Path(cache).expanduser(),
        overrides={target: _as_yaml(value) for target, value in (overrides or {}).items()},
    )
    if limit is not None:
        loaded = replace(loaded, output=Path(f"{loaded.output}{TRIAL}"), is_trial=True)
    outputs.refuse_foreign_output(loaded.output)
    return loaded


@contextmanager
def explaining_faults() -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, CacheDamage) as error:
        raise BuildError(describe(error)) from error


def _carry_out(plan: Plan, workers: int, display: Progress, debug: bool) -> Summary:
    # Luigi takes longer to import than a build with nothing to do takes to finish.
    from speechbuild.workers.driver import drive_alone

    output = plan.recipe.output
    with outputs.lock_output(output), using_shelves(plan.cache, plan.job.shelves):
        try:
            run = begin(plan, workers)
            for warning in plan.warnings:
                display.warn(warning)
            drive_alone(run, workers, plan.gpus, display, debug)
            return publish(plan, run)
        finally:
            outputs.clear_runs(output)


def _as_yaml(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, default=os.fspath, ensure_ascii=False)


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return min(cores, -(-quota // period))
