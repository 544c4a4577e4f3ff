"""Takes a run through its stages. A stage's tasks can be named only once the last stage is done."""

from collections.abc import Callable, Iterator

from speechbuild.execution.graph import (
    CheckTask,
    Index,
    Layout,
    Leaks,
    Repartition,
    RunTask,
    Statistics,
    Verdicts,
    named_family,
)
from speechbuild.execution.meter import Meter
from speechbuild.execution.task import (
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
    meter = Meter(run, progress)
    while stage := next_stage(run):
        pending = pending_tasks(stage)
        if pending:
            meter.begin(stage[0], pending)
            dispatch(pending, meter.report)
        if not all(task.complete() for task in stage):
            stage[0].invalidate()


def run_in_order(pending: Pending, report: TaskReport) -> None:
    """Run a stage's tasks in this process, one after another."""
    for task in pending:
        task.execute("cuda", ignore_percentage)
        report(task, 1.0)


def _stages(run: Run) -> Iterator[list[RunTask]]:
    attempt = run.attempts.current()

    def task(cls: type[RunTask], **parameters: int) -> RunTask:
        return cls.of(run.paths.folder, attempt, **parameters)

    for step_index, step in enumerate(run.job.steps):
        if step_index == run.job.repartition_at:
            yield [task(Repartition, step_index=step_index)]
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
