"""Progress on standard error: bars on a terminal, plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from speechbuild.redaction import inert, redact

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 10


class Progress:
    """Shows nothing. Its subclasses show lines or bars."""

    def update(self, step: str, done: int, total: int, seconds_left: float | None = None) -> None:
        """Show that `done` of `total` clips have been through a step."""

    def announce(self, activity: str) -> None:
        """Show that work without a count has begun."""

    def warn(self, message: str) -> None:
        """Show a warning now, since it is better known before the work than after it."""


class _Visible(Progress):
    def warn(self, message: str) -> None:
        print(f"warning: {inert(redact(message))}", file=sys.stderr, flush=True)


class _Lines(_Visible):
    def __init__(self) -> None:
        self._last: dict[str, tuple[float, int]] = {}

    def update(self, step: str, done: int, total: int, seconds_left: float | None = None) -> None:
        now = time.monotonic()
        then, shown = self._last.setdefault(step, (now, 0))
        if not done:
            self._last[step] = (now, 0)
        elif done != shown and (done == total or now - then > _SECONDS_BETWEEN_LINES):
            self._last[step] = (now, done)
            print(f"{step}: {_count(done, total, seconds_left)}", file=sys.stderr, flush=True)

    def announce(self, activity: str) -> None:
        print(f"{activity} ...", file=sys.stderr, flush=True)


class _Bars(_Visible):
    def __init__(self, display: "rich.progress.Progress") -> None:
        self._display = display
        self._bars: dict[str, rich.progress.TaskID] = {}

    def update(self, step: str, done: int, total: int, seconds_left: float | None = None) -> None:
        count = _count(done, total, seconds_left)
        self._display.update(self._bar(step), completed=done, total=total, count=count)
        if done:
            self._display.start_task(self._bar(step))

    def announce(self, activity: str) -> None:
        self._display.start_task(self._bar(activity))

    def _bar(self, name: str) -> "rich.progress.TaskID":
        if name not in self._bars:
            self._bars[name] = self._display.add_task(name, start=False, total=None, count="")
        return self._bars[name]


def _count(done: int, total: int, seconds_left: float | None) -> str:
    """Return a count such as `120/5,000, about 12 min left`."""
    count = f"{done:,}/{total:,}"
    if seconds_left is None:
        return count
    if seconds_left < 100:
        return f"{count}, about {math.ceil(seconds_left)} s left"
    if seconds_left < 100 * 60:
        return f"{count}, about {seconds_left / 60:.0f} min left"
    return f"{count}, about {seconds_left / 3600:.1f} h left"


@contextmanager
def show_progress(enabled: bool | Progress, *, plain: bool = False) -> Iterator[Progress]:
    """Yield the display that suits standard error, unless one is given.

    `plain` asks for lines even on a terminal.
    """
    if isinstance(enabled, Progress):
        yield enabled
        return
    if not enabled:
        yield Progress()
        return
    if plain or not sys.stderr.isatty():
        yield _Lines()
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TextColumn("{task.fields[count]}", justify="right"),
        rich.progress.TimeElapsedColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
    ) as display:
        yield _Bars(display)
