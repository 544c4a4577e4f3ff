"""Tells the errors that pass from those that stay, and waits out the first kind."""

import errno
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import unquote

from speechbuild.errors import SpeechbuildError, is_disk_full
from speechbuild.redaction import redact
from speechbuild.remote.urls import without_credentials

T = TypeVar("T")

#: From the first failure on.
PATIENCE_SECONDS = 30.0
_FIRST_PAUSE = 0.2
_PASSING_NUMBERS = {errno.EIO, errno.EBUSY, errno.EAGAIN, errno.ENETUNREACH, errno.EHOSTUNREACH}
# Each protocol's library has errors of its own.
_PASSING_NAMES = re.compile(r"Connect|Disconnect|Timeout|Payload|Incomplete|ResponseParser")
_QUERY = re.compile(r"(https?://[^?]*)\?.*")


def with_retries(url: str, call: Callable[[], T]) -> T:
    """Return what `call` returns, and try it again after an error that may pass.

    A lasting error is raised as an OSError that names the URL and holds none of its credentials.
    """
    pause, deadline = _FIRST_PAUSE, None
    while True:
        try:
            return call()
        except (MemoryError, SpeechbuildError):
            raise
        except Exception as error:
            if is_disk_full(error):
                raise
            cause = _true_cause(error)
        deadline = deadline or time.monotonic() + PATIENCE_SECONDS
        if not _passes(cause) or time.monotonic() >= deadline:
            raise _plain(url, cause)
        # So that many workers do not all come back at once.
        time.sleep(pause * random.uniform(0.5, 1))
        pause *= 2


def _true_cause(error: BaseException) -> BaseException:
    """fsspec calls a file missing whatever an HTTP server answers, or if none does."""
    cause = error.__cause__
    is_aiohttp = type(cause).__module__.startswith("aiohttp") or isinstance(cause, OSError)
    return cause if cause and is_aiohttp and isinstance(error, FileNotFoundError) else error


def _status(error: BaseException) -> int | None:
    """That of HTTP, as aiohttp or botocore has it."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode") or None
    status = getattr(error, "status", None)
    return status if isinstance(status, int) else None


def _passes(error: BaseException) -> bool:
    # huggingface_hub's errors have theirs in the response.
    status = _status(error) or getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status in (408, 429) or (status >= 500 and status != 501)
    names = " ".join(cls.__name__ for cls in type(error).__mro__)
    is_passing = _PASSING_NAMES.search(names) or getattr(error, "errno", None) in _PASSING_NUMBERS
    return bool(is_passing) and "SSL" not in names


def _plain(url: str, error: BaseException) -> OSError:
    shown, status = without_credentials(url), _status(error)
    if isinstance(error, FileNotFoundError | NotADirectoryError) or status in (404, 410):
        return FileNotFoundError(errno.ENOENT, "No such file", shown)
    # aiohttp's messages quote the URL, which after a redirect has a signature of its own.
    text = _QUERY.sub(r"\1", str(error))
    # A message may quote a part of the URL.
    for part in set(re.split(r"[:/@?&=]", url)) - set(re.split(r"[:/@?&=]", shown)):
        if len(part) > 3:
            text = text.replace(part, "***").replace(unquote(part), "***")
    is_denied = isinstance(error, PermissionError) or status in (401, 403)
    number = errno.EACCES if is_denied else errno.EIO
    return OSError(number, redact(f"{type(error).__name__}: {text}"), shown)
