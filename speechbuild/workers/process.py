"""A worker, as its parent sees it."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from speechbuild.engine.threads import ONE_THREAD

SECONDS_TO_STOP = 2

# Leads the worker's process group, and kills it once the parent's end of a pipe closes, however the
# parent ended. The worker could not: it may be deep in C code, and its steps may have children.
_GUARD = ["/bin/sh", "-c", "read -r _; kill -s KILL 0"]


class WorkerProcess:
    def __init__(self, run_folder: Path, name: str, gpu: str | None) -> None:
        self.name = name
        #: The id of the task that it is running.
        self.task: str | None = None
        # In a group of their own, so that Ctrl-C reaches the parent alone.
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "speechbuild.workers", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=os.environ
                | ONE_THREAD
                | {"NVIDIA_TF32_OVERRIDE": "0"}
                | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=subprocess.DEVNULL,
                # A plugin's prints must not mix with --json.
                stdout=2,
                process_group=self._guard.pid,
            )
        self.connection = Connection(ours.detach())
        self.send((str(run_folder), name, gpu))

    def send(self, message: object) -> None:
        # If it has died, the next receive says so.
        with suppress(ConnectionError):
            self.connection.send(message)

    def receive(self) -> Any:
        """Its next message, ("died", status), or None if there is no news."""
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
        """Wait for it to end, and end whatever its steps started. Gives its exit status."""
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0, deadline - time.monotonic()))
        # Until the guard is waited for, no other group can have its number.
        if self._guard.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard.communicate()
        self._process.kill()
        return self._process.wait()
