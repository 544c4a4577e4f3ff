"""The leader's part: all that a build on one machine does, with the runs shared."""

import json
from functools import partial

from speechbuild.cache.locks import using_shelves
from speechbuild.cluster.board import Post, work_together
from speechbuild.cluster.terms import Outcome, Superseded, Term
from speechbuild.dataset.format import read_description
from speechbuild.engine import hashing
from speechbuild.engine.output import clear_runs, clear_staged
from speechbuild.engine.plan import Plan
from speechbuild.engine.publishing import Summary, begin, publish, summary_if_current
from speechbuild.engine.run import CLUSTER, Run
from speechbuild.errors import BuildError
from speechbuild.progress import Progress
from speechbuild.recipe.model import Recipe
from speechbuild.report.pages import update_pages
from speechbuild.timesheet import spending

# Rows are divided for at least this many, since hosts may yet join.
_MIN_WORKERS = 16


class Leader:
    def __init__(self, post: Post, term: Term, display: Progress) -> None:
        self._post = post
        self._term = term
        self._display = display

    @spending("planning")
    def build(self, recipe: Recipe, device: str, limit: int | None) -> Outcome:
        plan = Plan(recipe, device, limit, count_gpus=partial(self._count_gpus, device))
        plan.on_hashing = partial(self._display.update, "hashing audio")
        if plan.identity_without_hashing() is None and (run := hashing.start_hashing(plan)):
            self._share(run)
            hashing.gather_hashes(plan)
        # This lists the rows, during which the others go on with what an earlier leader posted.
        _ = plan.identity_without_hashing() or plan.identity
        with self._term.fenced():
            self._term.post(None)
            summary = summary_if_current(plan)
        summary = summary or self._carry_out(plan)
        with self._term.fenced():
            clear_runs(recipe.output)
            clear_staged(recipe.output)
            summary["warnings"] += update_pages(recipe.output, recipe.report, summary)
            return Outcome(json.dumps(summary), read_description(recipe.output)["checksum"])

    def _carry_out(self, plan: Plan) -> Summary:
        workers = sum(each.workers for each in self._post.roster.alive().values())
        with using_shelves(plan.cache, plan.job.shelves):
            with self._term.fenced():
                run = begin(plan, max(workers, _MIN_WORKERS), CLUSTER)
            for warning in plan.warnings:
                self._display.warn(warning)
            self._share(run)
            with self._term.fenced():
                return publish(plan, run)

    def _share(self, run: Run) -> None:
        def watch() -> None:
            if not self._term.is_latest():
                raise Superseded
            if complaint := self._term.complaint(run.token):
                raise BuildError(complaint)

        self._term.post(run.token)
        work_together(self._post, run, watch, self._display)
        self._term.post(None)

    def _count_gpus(self, device: str) -> int:
        """With `--device cuda`, a host that has one may be yet to come."""
        self._post.roster.look()
        return sum(each.gpus for each in self._post.roster.alive().values()) or device == "cuda"
