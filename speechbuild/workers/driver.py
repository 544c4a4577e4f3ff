"""Takes a run through its stages, and shows how far it is."""

from collections.abc import Callable
from functools import partial

from speechbuild import graph
from speechbuild.engine.run import Run
from speechbuild.progress import Progress
from speechbuild.timesheet import IDLE, spending
from speechbuild.workers.board import Pending, Report, work_alone
from speechbuild.workers.inline import work_inline
from speechbuild.workers.pool import Pool


def drive_alone(run: Run, workers: int, gpus: int, progress: Progress, debug: bool) -> None:
    with Pool(workers, gpus, progress.warn) as pool:
        drive(run, partial(work_inline if debug else work_alone, pool), progress)


@spending(IDLE)
def drive(run: Run, work: Callable[[Pending, Report], None], progress: Progress) -> None:
    """`work` runs the tasks of one stage."""
    meter = _Meter(run, progress)
    while stage := graph.next_stage(run):
        if pending := graph.pending_tasks(stage):
            meter.begin(stage[0], pending)
            work(pending, meter.report)
        if not all(task.complete() for task in stage):
            run.void(stage[0].attempt, None)


class _Meter:
    def __init__(self, run: Run, progress: Progress) -> None:
        self._run = run
        self._progress = progress
        self._sizes = [partition.rows for partition in run.setup.partitions]
        self._labels = [step.plugin.label for step in run.job.steps]
        self._shares = [[0.0] * len(self._sizes) for _ in self._labels]
        self._hashed: set[int] = set()
        for label in self._labels if self._sizes else ():
            progress.update(label, 0, sum(self._sizes))

    def begin(self, root: graph.RunTask, pending: Pending) -> None:
        if isinstance(root, graph.Hash):
            due = {task.part for task in pending if isinstance(task, graph.Hash)}
            self._hashed = set(range(self._run.setup.parts_to_hash)) - due
        elif isinstance(root, graph.Layout | graph.Leaks | graph.Statistics):
            steps = [task for task in pending if isinstance(task, graph.StepTask)]
            places = {(task.position, task.partition) for task in steps}
            end = root.position if isinstance(root, graph.Statistics) else len(self._labels)
            for position in range(end):
                done = ((position, each) not in places for each in self._run.partitions)
                self._shares[position] = list(map(float, done))
                self._show(position)
        else:
            checks = (each.label for each in self._run.job.checks)
            self._progress.announce(", ".join(["shards", *checks]))

    def report(self, task: graph.RunTask, share: float) -> None:
        if isinstance(task, graph.Hash) and share == 1:
            self._hashed.add(task.part)
            total = self._run.setup.parts_to_hash
            self._progress.update("hashing parts of the audio", len(self._hashed), total)
        elif isinstance(task, graph.StepTask):
            shares = self._shares[task.position]
            if share != shares[task.partition]:
                shares[task.partition] = share
                self._show(task.position)

    def _show(self, position: int) -> None:
        pairs = zip(self._shares[position], self._sizes, strict=True)
        done = sum(share * size for share, size in pairs)
        self._progress.update(self._labels[position], int(done), sum(self._sizes))
