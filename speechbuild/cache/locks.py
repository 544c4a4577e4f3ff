"""Keeps the collector off the shelves that running builds use. Builds never wait for each other."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from speechbuild.cache.store import Cache

LOCK = ".lock"


@contextmanager
def using_shelves(cache: Cache, shelves: Iterable[str]) -> Iterator[None]:
    """Waits for the collector, which holds one shelf at a time."""
    with ExitStack() as stack:
        for shelf in shelves:
            stack.enter_context(_lock(cache.packs.root / shelf, fcntl.LOCK_SH))
        yield


@contextmanager
def owning_shelf(folder: Path) -> Iterator[bool]:
    """Gives False if a build is using the shelf. One that is left empty is removed."""
    try:
        lock = _lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        yield False
        return
    with lock:
        yield True
        if os.listdir(folder) == [LOCK]:
            (folder / LOCK).unlink()
            # A build may have moved in already.
            with suppress(OSError):
                folder.rmdir()


def is_locked(lock: Path, against: int = fcntl.LOCK_EX) -> bool:
    """Whether a lock of this kind would have to wait. Creates nothing."""
    # Where the lock cannot be opened, as on a read-only disk, nothing can be written either.
    with suppress(OSError), open(lock, "r+b") as file:
        try:
            fcntl.flock(file, against | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _lock(folder: Path, kind: int) -> IO[bytes]:
    """The collector removes empty shelves, so a lock counts only if its file is still in place."""
    while True:
        os.makedirs(folder, exist_ok=True)
        with suppress(FileNotFoundError), ExitStack() as stack:
            file = stack.enter_context(open(folder / LOCK, "a+b"))
            fcntl.flock(file, kind)
            if os.path.samestat(os.fstat(file.fileno()), os.stat(folder / LOCK)):
                stack.pop_all()
                return file
