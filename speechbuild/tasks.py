"""A build on Luigi's own workers.

luigi --module speechbuild.tasks Build --recipe recipe.yaml --local-scheduler
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import luigi

from speechbuild import graph
from speechbuild.cache.locks import using_shelves
from speechbuild.dataset.format import DESCRIPTION
from speechbuild.engine.output import clear_runs, lock_output, refuse_foreign_output
from speechbuild.engine.plan import Plan
from speechbuild.engine.publishing import begin, publish, summary_if_current
from speechbuild.engine.run import started_run
from speechbuild.errors import SpeechbuildError, describe
from speechbuild.recipe.loader import load_recipe
from speechbuild.recipe.model import Recipe
from speechbuild.redaction import inert
from speechbuild.report.pages import update_pages

__all__ = ["Build"]

_logger = logging.getLogger("luigi-interface")


class Build(luigi.Task):
    """Builds a recipe. Complete while the dataset is up to date; its output is dataset.json."""

    recipe = luigi.PathParameter()
    output_dir = luigi.OptionalPathParameter(default=None)
    cache_dir = luigi.OptionalPathParameter(default=None)
    device = luigi.ChoiceParameter(choices=["auto", "cpu", "cuda"], default="auto")
    accept_changes = luigi.BoolParameter()
    renumber = luigi.BoolParameter()

    _plan: Plan | None = None

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(self._load().output / DESCRIPTION)

    def complete(self) -> bool:
        return summary_if_current(self._replan()) is not None

    def run(self) -> Iterator[list[graph.RunTask]]:
        # Luigi runs this again from the top after each stage, perhaps in a fork.
        plan = self._plan or self._replan()
        output = plan.recipe.output
        if (run := started_run(plan)) is None:
            refuse_foreign_output(output)
            with lock_output(output):
                run = begin(plan, luigi.interface.core().workers)
        while stage := graph.next_stage(run):
            yield stage
        with lock_output(output), using_shelves(plan.cache, plan.job.shelves):
            summary = publish(plan, run)
            clear_runs(output)
        self._plan = None
        for warning in (*summary["warnings"], *update_pages(output, plan.recipe.report, summary)):
            _logger.warning("%s", inert(warning))
        counts = summary["kept"], summary["dropped"]
        _logger.info("Kept %d utterances and dropped %d, in %s", *counts, inert(output))
        _logger.info(
            "%(added)d added, %(removed)d removed, %(changed)d changed, %(moved)d moved",
            summary["changes"],
        )

    def on_failure(self, exception: BaseException) -> str:
        return describe(exception)

    def _load(self) -> Recipe:
        output, cache = (Path(each) if each else None for each in (self.output_dir, self.cache_dir))
        recipe = load_recipe(Path(self.recipe), output=output, cache=cache)
        return replace(recipe, accept_changes=self.accept_changes, renumber=self.renumber)

    def _replan(self) -> Plan:
        """Luigi keeps an instance for the life of its process, and the corpus may change."""
        plan, old = Plan(self._load(), self.device), self._plan
        self._plan = old if old and started_run(old) and old.is_same_as(plan) else plan
        steps = [step.plugin.name for step in plan.job.steps]
        graph.register_families(steps, [check.name for check in plan.job.checks])
        return self._plan


def _omit_tracebacks(record: logging.LogRecord) -> bool:
    """Our errors explain themselves, and hold the frames of any plugin that is at fault."""
    if record.exc_info and isinstance(error := record.exc_info[1], SpeechbuildError):
        record.msg, record.args, record.exc_info = f"{record.getMessage()}\n{error}", (), None
    elif isinstance(record.msg, str):
        record.msg = re.sub(r"(?s)Traceback .*\nspeechbuild\.errors\.\w+: ", "", record.msg)
    return True


def _set_defaults(section: str, **options: int) -> None:
    configuration = luigi.configuration.get_config()
    for option, value in options.items():
        if not configuration.has_option(section, option):
            configuration.set(section, option, str(value))


_logger.addFilter(_omit_tracebacks)
# Left to itself, the luigi command exits 0 when a task fails, and lists only five kinds of task.
_set_defaults(
    "retcode", task_failed=1, missing_data=1, not_run=1, already_running=1, scheduling_error=2
)
_set_defaults("execution_summary", summary_length=0)
