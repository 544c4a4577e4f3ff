"""Runs one build for the page, in a process of its own, so that no model stays in the server.

It reads the arguments of `build` as JSON, and writes each event as a line of JSON.
"""

import json
import os
import sys
from contextlib import suppress
from typing import Any

from speechbuild.builder import build
from speechbuild.errors import SpeechbuildError
from speechbuild.progress import Progress


class _Events(Progress):
    def __init__(self) -> None:
        # Plugins may print.
        self._descriptor = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(self, **event: Any) -> None:
        """Write an event. The build goes on if the server has gone."""
        with suppress(BrokenPipeError), open(self._descriptor, "w", closefd=False) as pipe:
            print(json.dumps(event), file=pipe)

    def update(self, step: str, done: int, total: int, seconds_left: float | None = None) -> None:
        self.send(step={"name": step, "done": done, "total": total, "seconds_left": seconds_left})

    def announce(self, activity: str) -> None:
        self.send(step={"name": activity})


def main() -> None:
    events = _Events()
    try:
        summary = build(**json.load(sys.stdin), progress=events)
    except SpeechbuildError as error:
        events.send(error=str(error))
    except KeyboardInterrupt:
        events.send(error="The build was stopped. The next one goes on from here.")
    else:
        events.send(summary={key: summary[key] for key in ("changes", "warnings")})


if __name__ == "__main__":
    main()
