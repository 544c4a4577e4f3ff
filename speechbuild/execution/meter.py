"""Turns the reports of tasks into counts of clips, and into estimates of the time left."""

import time

from speechbuild.execution.graph import (
    Layout,
    Leaks,
    Repartition,
    RunTask,
    Statistics,
    StepTask,
    Verdicts,
)
from speechbuild.execution.task import BuildTask, Pending
from speechbuild.job.run import Run
from speechbuild.progress import Progress
from speechbuild.steps.records import partitions_at

_SECONDS_BEFORE_AN_ESTIMATE = 2


class StepMeter:
    """Follows one step. Its pace is measured from its first report, so after its model loaded."""

    def __init__(self, sizes: list[int]) -> None:
        self.total = sum(sizes)
        #: By partition: the share that is done.
        self.shares = [0.0] * len(sizes)
        self._sizes = sizes
        self._first_report: tuple[float, float] | None = None

    @property
    def done(self) -> float:
        """The number of clips that have been through the step."""
        return sum(share * size for share, size in zip(self.shares, self._sizes, strict=True))

    def advance(self, partition: int, share: float, now: float) -> float | None:
        """Take a report, and return the seconds left if there is a pace to go by."""
        self.shares[partition] = share
        done = self.done
        if self._first_report is None:
            self._first_report = now, done
        then, done_then = self._first_report
        if now - then < _SECONDS_BEFORE_AN_ESTIMATE or not done_then < done < self.total:
            return None
        return (self.total - done) * (now - then) / (done - done_then)


class Meter:
    """Shows each step's progress. A step after a cut appears once its clips can be counted."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self._run = run
        self._progress = progress
        self._steps: list[StepMeter] = []
        self._add_steps(run.job.repartition_at or len(run.job.steps))

    def begin(self, root: RunTask, pending: Pending) -> None:
        """Show what is already done of a stage."""
        run = self._run
        if isinstance(root, Repartition | Statistics | Verdicts):
            end = root.step_index
        elif isinstance(root, Layout | Leaks):
            end = len(run.job.steps)
        else:
            self._progress.announce(", ".join(["shards", *(each.label for each in run.job.checks)]))
            return
        self._add_steps(end)
        due = {(task.step_index, task.partition) for task in pending if isinstance(task, StepTask)}
        for step_index, step in enumerate(self._steps[:end]):
            step.shares = [float((step_index, each) not in due) for each in run.partitions]
            self._show(step_index)

    def report(self, task: BuildTask, share: float) -> None:
        """Show that a share of a task is done."""
        if not isinstance(task, StepTask):
            return
        step = self._steps[task.step_index]
        if share != step.shares[task.partition]:
            self._show(task.step_index, step.advance(task.partition, share, time.monotonic()))

    def _add_steps(self, end: int) -> None:
        for step_index in range(len(self._steps), end):
            sizes = [each.rows for each in partitions_at(self._run, step_index)]
            self._steps.append(StepMeter(sizes))
            self._show(step_index)

    def _show(self, step_index: int, seconds_left: float | None = None) -> None:
        step, label = self._steps[step_index], self._run.job.steps[step_index].plugin.label
        if step.total:
            self._progress.update(label, int(step.done), step.total, seconds_left)
