"""Starts a build, and follows its progress."""

import json
import signal
import subprocess
import sys
import threading
from typing import Any


class Rebuilder:
    """Runs one build at a time."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        #: `state` is idle, running, done or failed. It is replaced, never changed in place.
        self.status: dict[str, Any] = {"state": "idle", "number": 0}

    def start(self, arguments: dict[str, Any]) -> None:
        """Start `speechbuild.build` with these arguments, unless a build is running."""
        with self._lock:
            if self.status["state"] == "running":
                return
            # Not on the command line, where other users could read a setting's credentials.
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "speechbuild.review.build_process"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            self.status = {"state": "running", "number": self.status["number"] + 1, "steps": []}
        threading.Thread(target=self._follow, args=(process, arguments), daemon=True).start()

    def stop(self) -> None:
        """Interrupt the build, if there is one, and wait for it to end."""
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()

    def _follow(self, process: subprocess.Popen[str], arguments: dict[str, Any]) -> None:
        assert process.stdin
        assert process.stdout
        steps: dict[str, Any] = {}
        outcome: dict[str, Any] = {"error": "The build's process died. The terminal may say why."}
        try:
            with process:
                json.dump(arguments, process.stdin)
                process.stdin.close()
                for event in map(json.loads, process.stdout):
                    if "step" in event:
                        steps[event["step"]["name"]] = event["step"]
                        self.status = self.status | {"steps": list(steps.values())}
                    else:
                        outcome = event
        finally:
            state = "done" if "summary" in outcome else "failed"
            self.status = {"state": state, "number": self.status["number"], **outcome}
