"""Where a build's time goes. Time in an inner activity does not count for the outer ones."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, get_args

Kind = Literal["setup", "steps", "checks", "overhead"]
Activity = tuple[Kind, str]

IDLE = "Luigi and idle workers"


class Profiler:
    """The seconds that one process has spent on each activity."""

    def __init__(self) -> None:
        self.own: dict[Activity, float] = defaultdict(float)
        #: The time of this process's workers, which passes while it is idle itself.
        self.delegated: dict[Activity, float] = defaultdict(float)
        self.workers = 1
        self._activity: Activity = ("overhead", IDLE)
        self._since = time.perf_counter()

    def switch(self, activity: Activity) -> Activity:
        """Begin an activity, and return the one that ends."""
        now, ended = time.perf_counter(), self._activity
        self.own[ended] += now - self._since
        self._activity, self._since = activity, now
        return ended

    def profile(self) -> dict[str, Any]:
        """Return seconds by kind and name. The workers' seconds are divided by their number."""
        seconds = defaultdict(float, self.own)
        for activity, spent in self.delegated.items():
            seconds[activity] += spent / self.workers
            seconds["overhead", IDLE] -= spent / self.workers
        kinds: dict[str, dict[str, float]] = {kind: {} for kind in get_args(Kind)}
        for (kind, name), spent in seconds.items():
            kinds[kind][name] = round(max(0.0, spent), 3)
        return {"seconds": round(sum(self.own.values()), 3), "workers": self.workers, **kinds}


_current: ContextVar[Profiler | None] = ContextVar("profiler", default=None)


@contextmanager
def profiling() -> Iterator[Profiler]:
    """Yield a profiler that `timed` blocks report to."""
    profiler = Profiler()
    token = _current.set(profiler)
    try:
        yield profiler
    finally:
        profiler.switch(("overhead", IDLE))
        _current.reset(token)


@contextmanager
def timed(name: str, kind: Kind = "overhead") -> Iterator[None]:
    """Count a block's time under a name, if a profiler is running."""
    profiler = _current.get()
    if profiler is None:
        yield
        return
    outer = profiler.switch((kind, name))
    try:
        yield
    finally:
        profiler.switch(outer)


def add_delegated(seconds: Mapping[Activity, float], workers: int) -> None:
    """Add the time of one worker, out of `workers`."""
    profiler = _current.get()
    if profiler:
        profiler.workers = workers
        for activity, spent in seconds.items():
            profiler.delegated[activity] += spent
