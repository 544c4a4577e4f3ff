"""Starts workers, serves them Luigi's scheduler without a network port, and stops them."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from luigi.scheduler import Scheduler

from speechbuild import graph
from speechbuild.engine.run import Run
from speechbuild.engine.threads import ONE_THREAD
from speechbuild.errors import BuildError
from speechbuild.workers.deaths import Deaths

_SECONDS_TO_STOP = 2
_NEVER = 10**9


class _Worker:
    def __init__(self, run: Run, number: int, gpu: str | None) -> None:
        self.name = f"worker-{number}"
        ours, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "speechbuild.workers",
                    str(theirs.fileno()),
                    str(os.getpid()),
                ],
                pass_fds=[theirs.fileno()],
                env=os.environ
                | ONE_THREAD
                | {"NVIDIA_TF32_OVERRIDE": "0"}
                | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                # A plugin's prints must not mix with --json.
                stdout=2,
                # Ctrl-C reaches the parent alone, which then stops its workers in order.
                process_group=0,
            )
        self.connection = Connection(ours.detach())
        #: The id of the task that it is running.
        self.task: str | None = None
        self.send((str(run.folder), self.name, gpu))

    def send(self, message: object) -> None:
        # If it has died, the next receive says so.
        with suppress(ConnectionError):
            self.connection.send(message)

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            return ("died", self.stop(time.monotonic() + _SECONDS_TO_STOP))

    def stop(self, deadline: float) -> int:
        """Wait for it to end, and end whatever its steps started. Gives its exit status."""
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(max(0, deadline - time.monotonic()))
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait()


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
        self._workers: list[_Worker] = []

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.process.terminate()
            worker.connection.close()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for worker in self._workers:
            worker.stop(deadline)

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
            ready = wait([self._workers[number].connection for number in busy])
            for number in [each for each in busy if self._workers[each].connection in ready]:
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

    def _start(self, number: int) -> _Worker:
        return _Worker(self._run, number, f"cuda:{number}" if number < self._gpus else None)
