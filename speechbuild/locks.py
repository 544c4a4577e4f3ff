"""Every file lock. A lock ends with its process, however the process ends.

One build at a time may write to an output. Any number may use a cache, and they never wait for each
other: their locks on its namespaces only keep `cache gc` away.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from speechbuild.dataset.format import WORK
from speechbuild.errors import BuildError

_OUTPUT_LOCK = f"{WORK}/lock"
_NAMESPACE_LOCK = ".lock"


@contextmanager
def lock_output(output: Path, *, shared: bool = False) -> Iterator[None]:
    """Hold the output, or raise BuildError if another build does.

    The hosts of a cluster, and tasks on Luigi's own workers, share the lock among them.
    """
    (output / WORK).mkdir(parents=True, exist_ok=True)
    with lock_or_refuse(output / _OUTPUT_LOCK, _busy(output), shared=shared):
        yield


@contextmanager
def lock_or_refuse(path: Path, refusal: BuildError, *, shared: bool = False) -> Iterator[None]:
    """Hold a file, or raise `refusal` if another process holds it."""
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with open(path, "a+b") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            raise refusal from None
        yield


def refuse_busy_output(output: Path) -> None:
    """Raise BuildError if another build holds the output, before time goes into a scan."""
    if _would_wait(output / _OUTPUT_LOCK, fcntl.LOCK_SH):
        raise _busy(output)


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Wait until no other process holds the file, and hold it."""
    with open(path, "a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def lock_replaced_file(path: Path) -> Iterator[None]:
    """Like `lock_file`, for a file that its holder may replace by a rename."""
    while True:
        with open(path, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                yield
                return


@contextmanager
def using_namespaces(folders: Iterable[Path]) -> Iterator[None]:
    """Keep `cache gc` off these namespaces. This waits for the one that it may be sweeping."""
    with ExitStack() as stack:
        for folder in folders:
            stack.enter_context(_lock_namespace(folder, fcntl.LOCK_SH))
        yield


@contextmanager
def owning_namespace(folder: Path) -> Iterator[bool]:
    """Hold a namespace alone, and remove it if it is left empty. Yield False if it is in use."""
    try:
        lock = _lock_namespace(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        yield False
        return
    with lock:
        yield True
        if os.listdir(folder) == [_NAMESPACE_LOCK]:
            (folder / _NAMESPACE_LOCK).unlink()
            # A build may have moved in already.
            with suppress(OSError):
                folder.rmdir()


def is_namespace_in_use(folder: Path) -> bool:
    return _would_wait(folder / _NAMESPACE_LOCK, fcntl.LOCK_EX)


def _busy(output: Path) -> BuildError:
    return BuildError(f"another build is writing to {output}")


def _would_wait(lock: Path, kind: int) -> bool:
    """Return whether a lock of this kind would have to wait, without creating its file."""
    # Where the lock cannot be opened, as on a read-only disk, nothing can be written either.
    with suppress(OSError), open(lock, "r+b") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _lock_namespace(folder: Path, kind: int) -> IO[bytes]:
    """Return the locked file. Try again if `cache gc` removed the empty folder meanwhile."""
    while True:
        os.makedirs(folder, exist_ok=True)
        with suppress(FileNotFoundError), ExitStack() as stack:
            file = stack.enter_context(open(folder / _NAMESPACE_LOCK, "a+b"))
            fcntl.flock(file, kind)
            if os.path.samestat(os.fstat(file.fileno()), os.stat(folder / _NAMESPACE_LOCK)):
                stack.pop_all()
                return file
