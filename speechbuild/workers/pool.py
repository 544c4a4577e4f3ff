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

_SECONDS_TO_STOP = 2
_NEVER = 10**9


class _Worker:
    def __init__(self, run: Run, number: int, gpu: str | None) -> None:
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
        self.task = "its start"
        self.send((str(run.folder), f"worker-{number}", gpu))

    def send(self, message: object) -> None:
        # If it has died, the next receive says so.
        with suppress(ConnectionError):
            self.connection.send(message)

    def receive(self) -> Any:
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            status = self.process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        hint = " If memory ran out, use fewer --workers." if status == -signal.SIGKILL else ""
        raise BuildError(f"a worker died ({cause}) during {self.task}.{hint}")


class Pool:
    """Use in a `with` block. The first workers have a GPU each; any may run a CPU task."""

    def __init__(
        self, run: Run, size: int, gpus: int, report: Callable[[int, int, float], None]
    ) -> None:
        self._run = run
        self._size = size
        self._gpus = gpus
        self._report = report
        self._workers: list[_Worker] = []

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers:
            worker.process.terminate()
            worker.connection.close()
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for worker in self._workers:
            try:
                worker.process.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                os.killpg(worker.process.pid, signal.SIGKILL)
                worker.process.wait()

    def run_stage(self, roots: list[graph.RunTask], pending: set[graph.RunTask]) -> None:
        """Return once the workers find no more to do. The caller checks that the files agree."""
        width = max(Counter(task.task_family for task in pending).values(), default=1)
        while len(self._workers) < min(width, self._size):
            number = len(self._workers)
            gpu = f"cuda:{number}" if number < self._gpus else None
            self._workers.append(_Worker(self._run, number, gpu))
        scheduler = Scheduler(
            record_task_history=False,
            batch_emails=False,
            retry_delay=_NEVER,
            worker_disconnect_delay=_NEVER,
            stable_done_cooldown_secs=_NEVER,
        )
        on_gpu = {task.task_id for task in pending if task.needs_gpu}
        busy = {worker.connection: worker for worker in self._workers[:width]}
        for worker in busy.values():
            worker.send(({task.task_id for task in roots}, on_gpu))
        while busy:
            ready = wait(list(busy))
            for worker in [each for each in busy.values() if each.connection in ready]:
                match worker.receive():
                    case ("call", method, args, kwargs):
                        worker.send(getattr(scheduler, method)(*args, **kwargs))
                    case ("progress", position, partition, share):
                        self._report(position, partition, share)
                    case ("started", family):
                        worker.task = f"the task {family}"
                    case ("failed", message):
                        raise BuildError(message)
                    case ("idle",):
                        del busy[worker.connection]
