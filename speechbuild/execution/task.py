"""The base of every Luigi task of a build. Files alone decide whether a task is complete."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import luigi

from speechbuild.errors import CacheDamage, describe
from speechbuild.job.paths import RunPaths
from speechbuild.job.threads import one_compute_thread
from speechbuild.profiler import timed

#: Is told the share of a task that is done.
ShareReport = Callable[[float], None]
#: The queue of the tasks that need no GPU.
CPU_QUEUE = "cpu"


class BuildTask(luigi.Task):
    """A piece of work that any process can do, given the folder of its run."""

    task_namespace = "speechbuild"

    folder = luigi.Parameter(significant=False)
    token = luigi.Parameter()
    # Damage to the cache invalidates an attempt. The tasks of the next have new ids, so no
    # scheduler remembers them as done.
    attempt = luigi.IntParameter()

    #: What `--profile` calls its time, apart from that of the steps and checks that it runs.
    activity = "cache"

    @classmethod
    def of(cls, folder: Path, attempt: int, **parameters: int) -> Self:
        """Return a task of the run in a folder."""
        make: Callable[..., Self] = cls
        return make(folder=str(folder), token=folder.name, attempt=attempt, **parameters)

    @classmethod
    @cache
    def get_params(cls) -> list[tuple[str, Any]]:
        """Return the class's parameters. Luigi would search the class again for every task."""
        return list(super().get_params())  # type: ignore[no-untyped-call]

    @property
    def paths(self) -> RunPaths:
        return RunPaths(Path(self.folder))

    @property
    def needs_gpu(self) -> bool:
        return False

    @property
    def queue(self) -> str:
        """The name that it shares with the tasks that need the same device and model."""
        return "gpu" if self.needs_gpu else CPU_QUEUE

    def is_done(self) -> bool:
        """Return whether the files that the task writes are there."""
        raise NotImplementedError

    def work(self, device: str, report: ShareReport) -> None:
        raise NotImplementedError

    def requires(self) -> list["BuildTask"]:
        return []

    def is_invalid(self) -> bool:
        return self.paths.attempt(self.attempt).invalid.exists()

    def invalidate(self, damage: CacheDamage | None = None) -> None:
        """End the task's attempt."""
        self.paths.attempt(self.attempt).invalid.touch()

    def complete(self) -> bool:
        """Return whether there is no need to run it: it is done, or its attempt was given up."""
        return self.is_invalid() or self.is_done()

    def execute(self, gpu: str, on_percentage: Callable[[int], None]) -> None:
        """Do the task in this process, unless it is complete. The caller holds the locks."""
        if self.complete():
            return
        last_percentage = -1

        def report(share: float) -> None:
            nonlocal last_percentage
            if int(share * 100) != last_percentage:
                last_percentage = int(share * 100)
                on_percentage(last_percentage)

        with timed(self.activity), one_compute_thread():
            try:
                self.work(gpu if self.needs_gpu else "cpu", report)
            except CacheDamage as damage:
                self.invalidate(damage)

    def folders_written(self) -> list[Path]:
        """Return the folders in which the tasks of its run leave files."""
        return [self.paths.folder]

    def shown_parameters(self) -> dict[str, str]:
        """Return the parameters for Luigi's web page."""
        return {name: str(value) for name, value in self.param_kwargs.items() if name != "folder"}

    def portable(self) -> tuple[type["BuildTask"], dict[str, Any]]:
        """Return a class and parameters from which another process can make the task."""
        return type(self), self.param_kwargs

    def on_failure(self, exception: BaseException) -> str:
        return describe(exception)


def ignore_percentage(_percentage: int) -> None:
    """Stand in where nobody watches a task's progress."""


#: Each task that is not done, with those of them that it waits for.
Pending = dict[BuildTask, list[BuildTask]]
#: Is told a task, and the share of it that is done.
TaskReport = Callable[[BuildTask, float], None]


def pending_tasks(roots: Sequence[BuildTask]) -> Pending:
    """Return the unfinished tasks that these need, each after those that it waits for."""
    pending: Pending = {}

    @cache
    def is_pending(task: BuildTask) -> bool:
        if not task.is_done():
            pending[task] = list(filter(is_pending, task.requires()))
        return task in pending

    for root in roots:
        is_pending(root)
    return pending
