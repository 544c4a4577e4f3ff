"""Keeps numba's compiled kernels whole, and finds them a place for a user who has none.

numba keeps them beside their source, or else in the user's cache folder. If it can write to
neither, as in a container with a read-only install and no home, it refuses to compile.
"""

import fcntl
import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

_VARIABLE = "NUMBA_CACHE_DIR"


def provide_for_kernels() -> None:
    """Call before any plugin imports numba."""
    if os.environ.get(_VARIABLE) or _can_write(_users_cache()):
        return
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"speechbuild-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        # What lies there is run, so it must be this user's alone.
        status = folder.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            os.environ[_VARIABLE] = str(folder)


@contextmanager
def compiling_librosa() -> Iterator[None]:
    """Let one process make its first call of librosa alone. Those that waited then go together.

    Two processes that compile librosa at once can leave its numba cache segfaulting for good.
    """
    with files("librosa").joinpath("__init__.py").open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            # Some network file systems lock only what is open for writing.
            with suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_SH)
        yield


def _users_cache() -> Path:
    if sys.platform == "darwin":
        return Path(os.path.expanduser("~/Library/Caches/numba"))
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "numba")


def _can_write(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
