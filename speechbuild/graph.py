"""The Luigi tasks of a run, and the stages that they run in.

Tasks only say what depends on what; `engine` does the work. Files alone decide what is complete.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import luigi

from speechbuild.cache.files import CacheDamage, load_if_sound
from speechbuild.cache.locks import using_shelves
from speechbuild.dataset.format import DESCRIPTION
from speechbuild.engine import checking, description, hashing, layout, leaks, shards, statistics
from speechbuild.engine.output import lock_output
from speechbuild.engine.rows import is_usable
from speechbuild.engine.run import Run, open_run
from speechbuild.engine.stepping import StepRunner
from speechbuild.engine.threads import one_compute_thread
from speechbuild.errors import describe
from speechbuild.timesheet import spending


@dataclass
class Host:
    """What the tasks in this process need to know of it."""

    gpu: str = "cuda"
    #: Whether a parent holds the build's locks. On Luigi's own workers, each task takes them.
    locked: bool = False


host = Host()


class RunTask(luigi.Task):
    task_namespace = "speechbuild"

    folder = luigi.Parameter(significant=False)
    token = luigi.Parameter()
    # Damage to the cache voids an attempt. The tasks of the next have new ids, so no scheduler
    # remembers them as done.
    attempt = luigi.IntParameter()

    #: What `--profile` calls its time, apart from that of the steps and checks that it runs.
    activity = "cache"

    _percentage = -1

    @property
    def context(self) -> Run:
        return open_run(self.folder)

    @property
    def needs_gpu(self) -> bool:
        return False

    @property
    def device(self) -> str:
        return host.gpu if self.needs_gpu else "cpu"

    @property
    def shown_parameters(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.param_kwargs.items() if name != "folder"}

    def requires(self) -> list["RunTask"]:
        return []

    def is_done(self) -> bool:
        raise NotImplementedError

    def work(self) -> None:
        raise NotImplementedError

    def complete(self) -> bool:
        return self.context.is_void(self.attempt) or self.is_done()

    def run(self) -> None:
        if self.complete():
            return
        run = self.context
        with ExitStack() as locks, spending(self.activity), one_compute_thread():
            if not host.locked:
                locks.enter_context(lock_output(run.output, shared=True))
                locks.enter_context(using_shelves(run.cache, run.job.shelves))
            try:
                self.work()
            except CacheDamage as damage:
                run.void(self.attempt, damage)

    def report(self, share: float) -> None:
        # Whatever runs a task gives it this method, as Luigi's own workers do.
        tell = getattr(self, "set_progress_percentage", None)
        if tell and int(share * 100) != self._percentage:
            self._percentage = int(share * 100)
            tell(self._percentage)

    def on_failure(self, exception: BaseException) -> str:
        return describe(exception)

    def sibling(self, cls: type["RunTask"], **parameters: int) -> "RunTask":
        return cls(folder=self.folder, token=self.token, attempt=self.attempt, **parameters)

    def rows_at(self, position: int, partition: int) -> list["RunTask"]:
        """The task that brings a partition to a position in the chain, if any is needed."""
        if position == 0:
            return []
        family = _named(StepTask, self.context.job.steps[position - 1].plugin.name)
        return [self.sibling(family, position=position - 1, partition=partition)]

    def finished_rows(self) -> list["RunTask"]:
        """The tasks that take every partition through the last step."""
        end = len(self.context.job.steps)
        return [task for each in self.context.partitions for task in self.rows_at(end, each)]


class Hash(RunTask):
    activity = "hashing"
    part = luigi.IntParameter()

    def is_done(self) -> bool:
        return hashing.is_hashed(self.context, self.part)

    def work(self) -> None:
        hashing.hash_part(self.context, self.part, self.report)


class StepTask(RunTask):
    position = luigi.IntParameter()
    partition = luigi.IntParameter()

    @property
    def needs_gpu(self) -> bool:
        return self.context.job.steps[self.position].plugin.device == "cuda"

    @property
    def priority(self) -> int:  # type: ignore[override]
        # A GPU is fed first. Otherwise step by step, so that no long chain is left for the end.
        return 1000 if self.needs_gpu else 500 - self.position

    def requires(self) -> list[RunTask]:
        return self.rows_at(self.position, self.partition)

    def is_done(self) -> bool:
        run = self.context
        return is_usable(run.ledger(self.position + 1, self.partition), run.cache.packs)

    def work(self) -> None:
        StepRunner(self.context, self.position, self.partition, self.device).run(self.report)


class Leaks(RunTask):
    activity = "layout and index"

    def requires(self) -> list[RunTask]:
        return self.finished_rows()

    def is_done(self) -> bool:
        return leaks.copies_file(self.context).exists()

    def work(self) -> None:
        leaks.find_copies(self.context)


class Summarize(RunTask):
    activity = "statistics"
    position = luigi.IntParameter()
    partition = luigi.IntParameter()

    def requires(self) -> list[RunTask]:
        return self.rows_at(self.position, self.partition)

    def is_done(self) -> bool:
        file = statistics.summaries_file(self.context, self.position, self.partition)
        return load_if_sound(file, statistics.Summaries) is not None

    def work(self) -> None:
        statistics.summarize(self.context, self.position, self.partition)


class Statistics(RunTask):
    activity = "statistics"
    position = luigi.IntParameter()

    def requires(self) -> list[RunTask]:
        if statistics.is_inherited(self.context, self.position):
            return []
        return [
            self.sibling(Summarize, position=self.position, partition=partition)
            for partition in self.context.partitions
        ]

    def is_done(self) -> bool:
        return self.context.statistics_file(self.position).exists()

    def work(self) -> None:
        statistics.gather(self.context, self.position)


class Layout(RunTask):
    activity = "layout and index"

    def requires(self) -> list[RunTask]:
        end, tasks = len(self.context.job.steps), self.finished_rows()
        if end in statistics.barriers(self.context):
            tasks.append(self.sibling(Statistics, position=end))
        return tasks

    def is_done(self) -> bool:
        return layout.layout_file(self.context, self.attempt).exists()

    def work(self) -> None:
        layout.lay_out(self.context, self.attempt)


class Shards(RunTask):
    """Stages every `step`-th shard, from `first` on."""

    activity = "shards"
    first = luigi.IntParameter()
    step = luigi.IntParameter()

    @property
    def _marker(self) -> Path:
        return self.context.scratch(self.attempt) / f"shards-{self.first}"

    def is_done(self) -> bool:
        return self._marker.exists()

    def work(self) -> None:
        mine = layout.load_layout(self.context, self.attempt).shards[self.first :: self.step]
        shards.stage_shards(self.context, self.attempt, mine, self.report)
        self._marker.touch()


class Index(RunTask):
    activity = "layout and index"

    def requires(self) -> list[RunTask]:
        run = self.context
        count = min(len(layout.load_layout(run, self.attempt).shards), run.setup.writers)
        return [self.sibling(Shards, first=first, step=count) for first in range(count)]

    def is_done(self) -> bool:
        return (layout.staging_folder(self.context, self.attempt) / DESCRIPTION).exists()

    def work(self) -> None:
        description.describe_dataset(self.context, self.attempt)


class CheckTask(RunTask):
    position = luigi.IntParameter()

    @property
    def needs_gpu(self) -> bool:
        return self.context.job.checks[self.position].device == "cuda"

    def requires(self) -> list[RunTask]:
        return [self.sibling(Index)]

    def is_done(self) -> bool:
        return checking.findings_file(self.context, self.attempt, self.position).exists()

    def work(self) -> None:
        checking.run_check(self.context, self.attempt, self.position, self.device)


def next_stage(run: Run) -> list[RunTask]:
    """The tasks to run now. None is left once the dataset is staged and checked."""
    for stage in _stages(run):
        if pending := [task for task in stage if not task.is_done()]:
            return pending
    return []


def pending_tasks(roots: list[RunTask]) -> dict[RunTask, list[RunTask]]:
    """The incomplete tasks that these stand for, each after those among them that it requires."""
    pending: dict[RunTask, list[RunTask]] = {}

    @cache
    def is_pending(task: RunTask) -> bool:
        if not task.is_done():
            pending[task] = list(filter(is_pending, task.requires()))
        return task in pending

    for root in roots:
        is_pending(root)
    return pending


def pack_task(task: RunTask) -> tuple[type[RunTask], dict[str, Any]]:
    """A class and parameters that another process can make the task from."""
    named = (base for base in (StepTask, CheckTask) if isinstance(task, base))
    return next(named, type(task)), task.param_kwargs


def register_families(names_of_steps: list[str], names_of_checks: list[str]) -> None:
    """Let Luigi find these tasks by name, when a forked task asks its parent for them."""
    for base, names in ((StepTask, names_of_steps), (CheckTask, names_of_checks)):
        for name in names:
            _named(base, name)


def _stages(run: Run) -> Iterator[list[RunTask]]:
    """Each stage's tasks can be named only once the stages before it are done."""
    attempt = run.attempt

    def task(cls: Any, **parameters: int) -> Any:
        return cls(folder=str(run.folder), token=run.token, attempt=attempt, **parameters)

    if run.setup.parts_to_hash:
        yield [task(Hash, part=part) for part in range(run.setup.parts_to_hash)]
        return
    for position in statistics.barriers(run):
        if position < len(run.job.steps):
            yield [task(Statistics, position=position)]
    if run.job.drops_leaks:
        yield [task(Leaks)]
    yield [task(Layout)]
    checks = [
        task(_named(CheckTask, check.name), position=position)
        for position, check in enumerate(run.job.checks)
    ]
    yield checks or [task(Index)]


@cache
def _named(base: Any, name: str) -> type[RunTask]:
    """Luigi shows a task under the name of its class."""
    namespace = "speechbuild" if base is StepTask else "speechbuild.check"
    family: type[RunTask] = type(base)(
        name, (base,), {"task_namespace": namespace, "__module__": __name__}
    )
    return family
