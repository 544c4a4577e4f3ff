"""This machine's workers: starts them as they are needed, replaces the dead, and stops them."""

import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait

from speechbuild import graph
from speechbuild.errors import BuildError
from speechbuild.timesheet import add_delegated
from speechbuild.workers.deaths import Deaths
from speechbuild.workers.process import SECONDS_TO_STOP, WorkerProcess
from speechbuild.workers.stalls import Stalls


class TaskFailed(BuildError):
    def __init__(self, task: graph.RunTask, message: str) -> None:
        super().__init__(message)
        self.task = task


class Pool:
    """Use in a `with` block. Beside `size` workers, each GPU has one that runs nothing else."""

    def __init__(self, size: int, gpus: int, warn: Callable[[str], None]) -> None:
        self.size = size
        self.gpus = gpus
        self._count = size + gpus
        self._deaths, self._stalls = Deaths(warn), Stalls(warn)
        self._workers: list[WorkerProcess] = []

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop(self._workers)

    @property
    def running(self) -> list[graph.RunTask]:
        return [worker.task for worker in self._workers if worker.task]

    def has_room(self, on_gpu: bool) -> bool:
        busy = sum(bool(each.task) and bool(each.gpu) == on_gpu for each in self._workers)
        return busy < (self.gpus if on_gpu else self.size)

    def start(self, task: graph.RunTask) -> None:
        able = [each for each in self._workers if bool(each.gpu) == task.needs_gpu]
        if (worker := next((each for each in able if not each.task), None)) is None:
            gpus = (f"cuda:{number}" for number in range(self.gpus) if task.needs_gpu)
            free = (gpu for gpu in gpus if all(each.gpu != gpu for each in able))
            self._workers.append(worker := WorkerProcess(next(free, None)))
        worker.assign(task)

    def news(self, seconds: float) -> Iterator[tuple[graph.RunTask, int | None]]:
        """Waits this long for any. Each is a task and its percentage, or None once it is done."""
        wait([each.connection for each in self._workers if each.task], seconds)
        self._stalls.watch(self._workers)
        for worker in list(self._workers):
            while (task := worker.task) and (message := worker.receive()):
                match message:
                    case ("started", _):
                        worker.has_begun = True
                        delay = time.perf_counter() - worker.assigned_at
                        add_delegated({("overhead", "starting workers"): delay}, self._count)
                    case ("progress", percentage):
                        yield task, percentage
                    case ("done", seconds):
                        worker.task = None
                        add_delegated(seconds, self._count)
                        yield task, None
                    case ("failed", cause):
                        worker.task = None
                        raise TaskFailed(task, cause)
                    case ("died", status):
                        worker.task = None
                        self._workers.remove(worker)
                        ids = worker.last_ids if worker.has_begun else None
                        if cause := self._deaths.add(task, ids, status):
                            raise TaskFailed(task, cause)
                        self.start(task)

    def abandon(self) -> None:
        """Stop the tasks that are running. The results that they have are kept."""
        self._stop([each for each in self._workers if each.task])

    def _stop(self, workers: list[WorkerProcess]) -> None:
        self._workers = [each for each in self._workers if each not in workers]
        for worker in workers:
            worker.ask_to_stop()
        deadline = time.monotonic() + SECONDS_TO_STOP
        for worker in workers:
            worker.finish(deadline)
