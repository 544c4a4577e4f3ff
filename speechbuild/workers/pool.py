"""Starts workers, serves them Luigi's scheduler without a network port, and stops them."""

import time
from collections import Counter
from collections.abc import Callable
from multiprocessing.connection import wait

from luigi.scheduler import Scheduler

from speechbuild import graph
from speechbuild.engine.run import Run
from speechbuild.errors import BuildError
from speechbuild.workers.deaths import Deaths
from speechbuild.workers.process import SECONDS_TO_STOP, WorkerProcess

_NEVER = 10**9
_SECONDS_BETWEEN_ROLL_CALLS = 0.5


class Pool:
    """Use in a `with` block. The first workers have a GPU each; any may run a CPU task."""

    def __init__(
        self,
        run: Run,
        size: int,
        gpus: int,
        report: Callable[[int, int, float], None],
        warn: Callable[[str], None],
    ) -> None:
        self._run = run
        self._size = size
        self._gpus = gpus
        self._report = report
        self._deaths = Deaths(run, warn)
        self._workers: list[WorkerProcess] = []

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.ask_to_stop()
        deadline = time.monotonic() + SECONDS_TO_STOP
        for worker in self._workers:
            worker.finish(deadline)

    def run_stage(self, roots: list[graph.RunTask], pending: set[graph.RunTask]) -> None:
        """Return once the workers find no more to do. The caller checks that the files agree."""
        width = max(Counter(task.task_family for task in pending).values(), default=1)
        while len(self._workers) < min(width, self._size):
            self._workers.append(self._start(len(self._workers)))
        scheduler = Scheduler(
            record_task_history=False,
            batch_emails=False,
            retry_delay=_NEVER,
            worker_disconnect_delay=_NEVER,
            stable_done_cooldown_secs=_NEVER,
        )
        tasks = {task.task_id: task for task in pending}
        orders = (
            {task.task_id for task in roots},
            {each.task_id for each in pending if each.needs_gpu},
        )
        busy = set(range(min(width, len(self._workers))))
        for number in busy:
            self._workers[number].send(orders)
        while busy:
            wait([self._workers[each].connection for each in busy], _SECONDS_BETWEEN_ROLL_CALLS)
            for number in list(busy):
                worker = self._workers[number]
                match worker.receive():
                    case ("call", method, args, kwargs):
                        worker.send(getattr(scheduler, method)(*args, **kwargs))
                    case ("progress", position, partition, share):
                        self._report(position, partition, share)
                    case ("started", task_id):
                        worker.task = task_id
                    case ("failed", message):
                        raise BuildError(message)
                    case ("died", status):
                        self._deaths.add(worker.name, tasks.get(worker.task), status)
                        # Under the same name, it is handed the task that it was running.
                        self._workers[number] = self._start(number)
                        self._workers[number].send(orders)
                    case ("idle",):
                        busy.remove(number)
                        # The others might wait for a task that only this one could have run.
                        if self._run.is_void(roots[0].attempt):
                            for each in self._workers:
                                scheduler.disable_worker(each.name)

    def _start(self, number: int) -> WorkerProcess:
        gpu = f"cuda:{number}" if number < self._gpus else None
        return WorkerProcess(self._run.folder, f"worker-{number}", gpu)
