"""A worker, as its parent sees it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from speechbuild.execution.task import BuildTask
from speechbuild.job.threads import ONE_THREAD
from speechbuild.steps.in_flight import read_record

SECONDS_TO_STOP = 2

# Leads the worker's process group, and kills it once the parent's end of a pipe closes, however the
# parent ended. The worker could not: it may be deep in C code, and its steps may have children.
_GUARD = ["/bin/sh", "-c", "read -r _; kill -s KILL 0"]
# Otherwise glibc gives each clip's arrays back to the kernel, and the next clip pays for new pages.
# These are the highest values that glibc would choose itself.
REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}


class WorkerProcess:
    def __init__(self, gpu: str | None) -> None:
        self.gpu = gpu
        #: The task that it was given, and whether it has lived to begin it.
        self.task: BuildTask | None = None
        self.has_begun = False
        self.assigned_at = 0.0
        #: The queue of its latest task, which on a GPU stands for a model.
        self.queue: str | None = None
        #: Once it has ended: the utterances that a step had in hand.
        self.last_ids: list[str] = []
        self._in_flight = tempfile.TemporaryFile()  # noqa: SIM115
        # In a group of their own, so that Ctrl-C reaches the parent alone.
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        ours, theirs = socket.socketpair()
        with theirs:
            descriptors = [theirs.fileno(), self._in_flight.fileno()]
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "speechbuild.execution.worker",
                    *map(str, descriptors),
                ],
                pass_fds=descriptors,
                env=REUSE_MEMORY
                | os.environ
                | ONE_THREAD
                | {"NVIDIA_TF32_OVERRIDE": "0"}
                | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                # A plugin's prints must not mix with --json.
                stdout=2,
                process_group=self._guard.pid,
            )
        self.connection = Connection(ours.detach())
        self._send(gpu)

    def assign(self, task: BuildTask) -> None:
        self.task, self.has_begun, self.assigned_at = task, False, time.perf_counter()
        self.queue = task.queue
        self._send(task.portable())

    def current_ids(self) -> list[str]:
        """Return the utterances that a step has in hand now."""
        return read_record(self._in_flight.fileno())

    def _send(self, message: object) -> None:
        # If it has died, the next receive says so.
        with suppress(ConnectionError):
            self.connection.send(message)

    def receive(self) -> Any:
        """Return its next message, ("died", status), or None if there is no news."""
        try:
            # A child that it forked keeps the socket open after it has died.
            is_alive = self._process.poll() is None
            if self.connection.poll():
                return self.connection.recv()
            if is_alive:
                return None
        except (EOFError, ConnectionError):
            pass
        return ("died", self.finish(time.monotonic() + SECONDS_TO_STOP))

    def ask_to_stop(self) -> None:
        self._process.terminate()
        self.connection.close()

    def finish(self, deadline: float) -> int:
        """Wait for it to end, and end whatever its steps started. Return its exit status."""
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))
        # Until the guard is waited for, no other group can have its number.
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        self._process.kill()
        if not self._in_flight.closed:
            with self._in_flight:
                self.last_ids = read_record(self._in_flight.fileno())
        return self._process.wait()
