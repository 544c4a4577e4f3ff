"""A worker process: a Luigi worker that runs tasks in-process, stage after stage.

Messages are pickled, and travel only over a socket pair between this process and its parent.
"""

import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import luigi
import luigi.worker

from speechbuild import graph
from speechbuild.engine.run import open_run
from speechbuild.engine.slates import take_slate
from speechbuild.errors import describe


class Parent:
    """Stands in for the scheduler, which lives in the parent process."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        # Luigi pings from a thread of its own.
        self._lock = threading.Lock()
        self.off_limits: set[str] = set()

    def tell(self, *message: Any) -> None:
        with self._lock:
            self._connection.send(message)

    def add_task(self, **arguments: Any) -> Any:
        if arguments["task_id"] in self.off_limits:
            arguments["runnable"] = False
        return self._call("add_task", (), arguments)

    def __getattr__(self, method: str) -> Any:
        return lambda *args, **kwargs: self._call(method, args, kwargs)

    def _call(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._lock:
            self._connection.send(("call", method, args, kwargs))
            return self._connection.recv()


def serve(connection: Connection) -> None:
    parent = Parent(connection)
    folder, name, gpu = connection.recv()
    run = open_run(folder)
    take_slate(run, name)
    graph.host.locked = True
    graph.host.gpu = gpu or "cpu"
    graph.host.report = lambda *progress: parent.tell("progress", *progress)
    events: Any = graph.RunTask.event_handler
    events(luigi.Event.START)(lambda task: parent.tell("started", task.task_id))
    events(luigi.Event.SUCCESS)(lambda task: parent.tell("started", None))
    for event in (luigi.Event.FAILURE, luigi.Event.BROKEN_TASK):
        events(event)(lambda _, error: parent.tell("failed", describe(error)))
    while True:
        wanted, on_gpu = connection.recv()
        parent.off_limits = set() if gpu else on_gpu
        # A worker that comes late may find the stage over, and must not begin the next.
        roots = [task for task in graph.next_stage(run) if task.task_id in wanted]
        with _luigi_worker(parent, name) as worker:
            if not all(worker.add(task) for task in roots):
                parent.tell("failed", f"a worker could not read the files under {run.cache.root}")
            worker.run()
        parent.tell("idle")


def _luigi_worker(scheduler: Any, name: str) -> luigi.worker.Worker:
    """Spells out whatever a stray luigi.cfg could otherwise change."""
    return luigi.worker.Worker(
        scheduler=scheduler,
        worker_id=name,
        worker_processes=1,
        keep_alive=True,
        wait_interval=0.02,
        wait_jitter=0,
        timeout=0,
        task_limit=None,
        count_uniques=False,
        count_last_scheduled=False,
        force_multiprocessing=False,
        cache_task_completion=False,
        check_unfulfilled_deps=False,
        check_complete_on_run=False,
        send_failure_email=False,
    )


def _stop(*_: object) -> None:
    # Luigi lets this one exception through, and on its way out the open pack is kept.
    raise KeyboardInterrupt


def main() -> None:
    descriptor = int(sys.argv[1])
    signal.signal(signal.SIGTERM, _stop)
    logging.getLogger("luigi-interface").disabled = True
    os.set_inheritable(descriptor, False)
    # The parent's signal can come just after it hangs up, while that is being dealt with.
    with suppress(KeyboardInterrupt):
        with suppress(EOFError, ConnectionError, KeyboardInterrupt):
            serve(Connection(descriptor))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stdout.flush()
    # Unloading torch would take a second, and there is nothing left to save.
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    main()
