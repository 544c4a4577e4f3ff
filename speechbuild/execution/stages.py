"""Takes a run through its stages. A stage's tasks can be named only once the last stage is done."""

from collections.abc import Callable, Iterator

from speechbuild.execution.graph import (
    CheckTask,
    Index,
    Layout,
    Leaks,
    RunTask,
    Statistics,
    StepTask,
    Verdicts,
    named_family,
)
from speechbuild.execution.task import (
    BuildTask,
    Pending,
    TaskReport,
    ignore_percentage,
    pending_tasks,
)
from speechbuild.job.run import Run
from speechbuild.profiler import IDLE, timed
from speechbuild.progress import Progress


def next_stage(run: Run) -> list[RunTask]:
    """Return the tasks to run now. None is left once the dataset is staged and checked."""
    for stage in _stages(run):
        unfinished = [task for task in stage if not task.is_done()]
        if unfinished:
            return unfinished
    return []


@timed(IDLE)
def run_stages(
    run: Run, dispatch: Callable[[Pending, TaskReport], None], progress: Progress
) -> None:
    """Return once a run is done. `dispatch` runs the tasks of one stage."""
    meter = _Meter(run, progress)
    while stage := next_stage(run):
        pending = pending_tasks(stage)
        if pending:
            meter.begin(stage[0], pending)
            dispatch(pending, meter.report)
        if not all(task.complete() for task in stage):
            stage[0].invalidate()


def run_in_order(pending: Pending, _report: TaskReport) -> None:
    """Run a stage's tasks in this process, one after another."""
    for task in pending:
        task.execute("cuda", ignore_percentage)


def _stages(run: Run) -> Iterator[list[RunTask]]:
    attempt = run.attempts.current()

    def task(cls: type[RunTask], **parameters: int) -> RunTask:
        return cls.of(run.paths.folder, attempt, **parameters)

    for step_index, step in enumerate(run.job.steps):
        if step.statistics:
            yield [task(Statistics, step_index=step_index)]
        elif step.is_corpus_step:
            yield [task(Verdicts, step_index=step_index)]
    if run.job.drops_leaks:
        yield [task(Leaks)]
    yield [task(Layout)]
    checks = [
        task(named_family(CheckTask, check.name), check_index=check_index)
        for check_index, check in enumerate(run.job.checks)
    ]
    yield checks or [task(Index)]


class _Meter:
    """Shows how many rows have been through each step."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self._run = run
        self._progress = progress
        self._sizes = [partition.rows for partition in run.setup.partitions]
        self._labels = [step.plugin.label for step in run.job.steps]
        #: By step and partition: the share that is done.
        self._shares = [[0.0] * len(self._sizes) for _ in self._labels]
        if self._sizes:
            for step_index in range(len(self._labels)):
                self._show(step_index)

    def begin(self, root: RunTask, pending: Pending) -> None:
        """Show what is already done of a stage."""
        if not isinstance(root, Layout | Leaks | Statistics | Verdicts):
            checks = (each.label for each in self._run.job.checks)
            self._progress.announce(", ".join(["shards", *checks]))
            return
        due = {(task.step_index, task.partition) for task in pending if isinstance(task, StepTask)}
        end = root.step_index if isinstance(root, Statistics | Verdicts) else len(self._labels)
        for step_index in range(end):
            is_done = ((step_index, each) not in due for each in self._run.partitions)
            self._shares[step_index] = list(map(float, is_done))
            self._show(step_index)

    def report(self, task: BuildTask, share: float) -> None:
        if isinstance(task, StepTask) and share != self._shares[task.step_index][task.partition]:
            self._shares[task.step_index][task.partition] = share
            self._show(task.step_index)

    def _show(self, step_index: int) -> None:
        pairs = zip(self._shares[step_index], self._sizes, strict=True)
        done = sum(share * size for share, size in pairs)
        self._progress.update(self._labels[step_index], int(done), sum(self._sizes))
