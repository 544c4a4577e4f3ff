"""This machine's workers: starts them as they are needed, replaces the dead, and stops them."""

import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait

from speechbuild.errors import BuildError
from speechbuild.execution.deaths import Deaths
from speechbuild.execution.process import SECONDS_TO_STOP, WorkerProcess
from speechbuild.execution.stalls import Stalls
from speechbuild.execution.task import BuildTask
from speechbuild.profiler import add_delegated


class TaskFailed(BuildError):
    def __init__(self, task: BuildTask, message: str) -> None:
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
    def running(self) -> list[BuildTask]:
        return [worker.task for worker in self._workers if worker.task]

    @property
    def idle_queues(self) -> set[str | None]:
        """The queues from which the idle workers had their latest tasks."""
        return {worker.queue for worker in self._workers if not worker.task}

    def has_room(self, on_gpu: bool) -> bool:
        busy = sum(bool(each.task) and bool(each.gpu) == on_gpu for each in self._workers)
        return busy < (self.gpus if on_gpu else self.size)

    def start(self, task: BuildTask) -> None:
        """Give a task to an idle worker of its kind, or else to a new one.

        A GPU's worker changes its model only if no other GPU is free for the task.
        """
        idle = [
            each for each in self._workers if not each.task and bool(each.gpu) == task.needs_gpu
        ]
        worker = next((each for each in idle if each.queue == task.queue), None)
        gpu = self._free_gpu() if task.needs_gpu else None
        if worker is None and idle and gpu is None:
            worker = idle[0]
        if worker is None:
            worker = WorkerProcess(gpu)
            self._workers.append(worker)
        worker.assign(task)

    def _free_gpu(self) -> str | None:
        taken = {worker.gpu for worker in self._workers}
        gpus = (f"cuda:{number}" for number in range(self.gpus))
        return next((gpu for gpu in gpus if gpu not in taken), None)

    def poll(self, seconds: float) -> Iterator[tuple[BuildTask, int | None]]:
        """Wait this long for news. Yield each task with its percentage, or None once it is done.

        Raise TaskFailed for a task that failed.
        """
        wait([each.connection for each in self._workers if each.task], seconds)
        self._stalls.watch(self._workers)
        for worker in list(self._workers):
            yield from self._read_messages(worker)

    def _read_messages(self, worker: WorkerProcess) -> Iterator[tuple[BuildTask, int | None]]:
        while task := worker.task:
            match worker.receive():
                case None:
                    return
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
                    cause = self._deaths.add(task, ids, status)
                    if cause:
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
