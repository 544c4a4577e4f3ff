"""Who leads. An epoch is a numbered folder, and the host that creates the latest one is the leader.

The leader goes through the build sequence, posts the run that all are to work on, and writes the
result, which alone lets the other hosts exit.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from speechbuild.cache import files
from speechbuild.locks import lock_file

# For hosts that are slow to read how theirs ended.
_EPOCHS_KEPT = 16

T = TypeVar("T")


class LeaderRecord(Struct):
    leader: str
    #: Its environment fingerprint.
    environment: dict[str, str]


class BuildResult(Struct):
    """How an epoch's build ended: with a summary, or with an error."""

    #: JSON text, which keeps the order of its keys.
    summary: str | None = None
    #: The checksum of the dataset.json that the summary is of.
    checksum: str = ""
    error: str = ""
    is_recipe_wrong: bool = False


class Superseded(Exception):
    """What this host was doing is no longer wanted."""


class Epoch:
    """The files of one leader's time."""

    def __init__(self, root: Path, number: int) -> None:
        self.number = number
        self._root = root
        self._folder = root / str(number)

    @classmethod
    def latest(cls, root: Path) -> "Epoch":
        """Return the latest epoch. Before the first there is one without a leader."""
        root.mkdir(parents=True, exist_ok=True)
        return cls(root, max(_numbers(root), default=0))

    @property
    def next(self) -> "Epoch":
        return Epoch(self._root, self.number + 1)

    def is_latest(self) -> bool:
        return self.number == max(_numbers(self._root), default=0)

    def claim(self, record: LeaderRecord) -> None:
        """Try to create this epoch. Its leader record then says which host was first."""
        if files.create_folder(self._folder, lambda folder: files.save(folder / "leader", record)):
            for number in _numbers(self._root):
                if number <= self.number - _EPOCHS_KEPT:
                    shutil.rmtree(self._root / str(number), ignore_errors=True)

    def leader_record(self) -> LeaderRecord | None:
        return self._read("leader", LeaderRecord)

    def result(self) -> BuildResult | None:
        return self._read("result", BuildResult)

    def save_result(self, result: BuildResult) -> None:
        files.save(self._folder / "result", result)

    def posted_run(self) -> str | None:
        """Return the name of the run's folder that the hosts are to work on."""
        return self._read("run", str)

    def post_run(self, name: str | None) -> None:
        files.save(self._folder / "run", name)

    def failure(self, run: str) -> str | None:
        """Return the message of a failure that a follower met in a run."""
        return self._read(f"failure-{run}", str)

    def report_failure(self, run: str, message: str) -> None:
        """Leave a failure for the leader to act on."""
        files.save(self._folder / f"failure-{run}", message)

    @contextmanager
    def fenced(self) -> Iterator[None]:
        """Keep other leaders out during a block, or raise Superseded if there is a later one.

        A leader that was taken for dead may be alive.
        """
        with lock_file(self._root / "lock"):
            if not self.is_latest():
                raise Superseded
            yield

    def _read(self, name: str, shape: type[T]) -> T | None:
        files.refresh(self._folder)
        # On NFS a file that is replaced while it is open goes stale. The next look finds it.
        for _ in range(2):
            with suppress(OSError):
                return files.load_if_sound(self._folder / name, shape)
        return files.load_if_sound(self._folder / name, shape)


def _numbers(root: Path) -> list[int]:
    return [int(name) for name in os.listdir(root) if name.isdecimal()]
