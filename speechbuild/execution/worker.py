"""A worker process: runs the tasks that its parent sends, one after another.

Messages are pickled, and travel only over a socket pair between this process and its parent.
"""

import gc
import importlib
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from speechbuild.errors import describe
from speechbuild.profiler import profiling
from speechbuild.steps.in_flight import start_recording


def serve(parent: Connection) -> None:
    """Run each task that the parent sends, and tell it how the task goes."""
    _import_tasks()
    gpu = parent.recv() or "cpu"
    while True:
        kind, parameters = parent.recv()
        task = kind(**parameters)
        parent.send(("started", None))
        try:
            with profiling() as profiler:
                task.execute(gpu, lambda percentage: parent.send(("progress", percentage)))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            parent.send(("failed", describe(error)))
        else:
            parent.send(("done", profiler.own))


def _import_tasks() -> None:
    """Import Luigi and the tasks, which is most of a worker's start."""
    # Imports leave no garbage, and to look for it would take a good part of their time.
    gc.disable()
    # Luigi imports `requests` if it can, to call `luigid`. Only the parent does that.
    if "requests" not in sys.modules:
        sys.modules["requests"] = None  # type: ignore[assignment]
        importlib.import_module("luigi")
        del sys.modules["requests"]
    importlib.import_module("speechbuild.execution.graph")
    gc.freeze()
    gc.enable()


def _stop(*_: object) -> None:
    # Steps let this one exception through, and on its way out the open pack is kept.
    raise KeyboardInterrupt


def main() -> None:
    descriptor, in_flight_record = map(int, sys.argv[1:])
    signal.signal(signal.SIGTERM, _stop)
    os.set_inheritable(descriptor, False)
    os.set_inheritable(in_flight_record, False)
    start_recording(in_flight_record)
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
