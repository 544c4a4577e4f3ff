"""Errors whose message is meant for the user, and the exit status of each."""

import difflib
import errno
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeGuard

from speechbuild.redaction import redact


class SpeechbuildError(Exception):
    """The base of every error that speechbuild explains."""

    exit_status = 1

    def __str__(self) -> str:
        return redact(super().__str__())


class RecipeError(SpeechbuildError):
    """The recipe or the call is wrong. No work has been done."""

    exit_status = 2


class BuildError(SpeechbuildError):
    """A build or one of its checks failed. The previous dataset is untouched."""


class DatasetError(SpeechbuildError):
    """A folder cannot be read as a dataset."""


class CacheDamage(Exception):
    """A cache file that the build counted on is missing or damaged."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged")
        self.path = path


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest choice, or else all the choices."""
    known = sorted(choices)
    close = difflib.get_close_matches(word, known, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "There are none to choose from."


def is_disk_full(error: BaseException) -> TypeGuard[OSError]:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def describe(error: BaseException) -> str:
    """Return one line for a fault of the machine, and a plugin's frames for a bug in it."""
    return redact(_describe(error))


def _describe(error: BaseException) -> str:
    if isinstance(error, SpeechbuildError):
        return str(error)
    if is_disk_full(error) and error.filename:
        return (
            f"cannot write to {error.filename}: {error.strerror}. Make room, perhaps with "
            "`speechbuild cache gc`, and build again. Finished work is kept."
        )
    headline = f"{type(error).__name__}: {error}"
    if isinstance(error, MemoryError):
        return f"{headline.removesuffix(': ')}. Fewer --workers would leave each more memory."
    if isinstance(error, OSError) and error.errno:
        return headline
    frames = traceback.extract_tb(error.__traceback__)
    core = Path(__file__).parent
    foreign = [
        frame
        for frame in frames
        if not (frame.filename.startswith("<") or Path(frame.filename).is_relative_to(core))
    ]
    return "\n".join([headline, "".join(traceback.format_list(foreign or frames))]).rstrip()


@contextmanager
def explaining_faults() -> Iterator[None]:
    """Raise the machine's faults as a BuildError that explains them."""
    try:
        yield
    except (OSError, MemoryError, CacheDamage) as error:
        raise BuildError(describe(error)) from error
