"""Who leads. A term is a numbered folder, and the host that creates the latest one is the leader.

The leader lists the sources, posts the run that all are to work on, publishes, and writes the
outcome, which alone lets the other hosts exit.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from speechbuild.cache import files

# For hosts that are slow to read how theirs ended.
_TERMS_KEPT = 16


class Charter(Struct):
    leader: str
    likeness: dict[str, str]


class Outcome(Struct):
    #: JSON text, which keeps the order of its keys.
    summary: str | None = None
    #: The checksum of the dataset.json that the summary is of.
    checksum: str = ""
    error: str = ""
    is_recipe_wrong: bool = False


class Superseded(Exception):
    """What this host was doing is no longer wanted."""


class Term:
    def __init__(self, root: Path, number: int) -> None:
        self.number = number
        self._root = root
        self._folder = root / str(number)

    @classmethod
    def latest(cls, root: Path) -> "Term":
        """Before the first there is one without a charter."""
        root.mkdir(parents=True, exist_ok=True)
        return cls(root, max(_numbers(root), default=0))

    @property
    def next(self) -> "Term":
        return Term(self._root, self.number + 1)

    def is_latest(self) -> bool:
        return self.number == max(_numbers(self._root), default=0)

    def claim(self, charter: Charter, posting: str | None) -> None:
        """The charter then says who was first."""

        def fill(folder: Path) -> None:
            files.save(folder / "charter", charter)
            files.save(folder / "posting", posting)

        if files.create_folder(self._folder, fill):
            for number in _numbers(self._root):
                if number <= self.number - _TERMS_KEPT:
                    shutil.rmtree(self._root / str(number), ignore_errors=True)

    def charter(self) -> Charter | None:
        charter: Charter | None = self._read("charter", Charter)
        return charter

    def outcome(self) -> Outcome | None:
        outcome: Outcome | None = self._read("outcome", Outcome)
        return outcome

    def conclude(self, outcome: Outcome) -> None:
        files.save(self._folder / "outcome", outcome)

    def posting(self) -> str | None:
        """The name of the run to work on."""
        name: str | None = self._read("posting", str)
        return name

    def post(self, run: str | None) -> None:
        files.save(self._folder / "posting", run)

    def complain(self, run: str, message: str) -> None:
        """A failure, which is for the leader to act on."""
        files.save(self._folder / f"complaint-{run}", message)

    def complaint(self, run: str) -> str | None:
        message: str | None = self._read(f"complaint-{run}", str)
        return message

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """For what two hosts must never do at once. One that was taken for dead may be alive."""
        with open(self._root / "lock", "a+b") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.is_latest():
                raise Superseded
            yield

    def _read(self, name: str, shape: Any) -> Any:
        files.refresh(self._folder)
        # On NFS a file that is replaced while it is open goes stale. The next look finds it.
        for _ in range(2):
            with suppress(OSError):
                return files.load_if_sound(self._folder / name, shape)
        return files.load_if_sound(self._folder / name, shape)


def _numbers(root: Path) -> list[int]:
    return [int(name) for name in os.listdir(root) if name.isdecimal()]
