"""Retries a remote call after a transient error, and turns any other error into an OSError."""

import errno
import random
import re
import sys
import time
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import unquote

from speechbuild.errors import SpeechbuildError, is_disk_full
from speechbuild.redaction import redact
from speechbuild.remote.urls import without_credentials

T = TypeVar("T")

#: How long a call is retried, counted from its first failure.
PATIENCE_SECONDS = 30.0
_FIRST_PAUSE = 0.2
_TRANSIENT_ERRNOS = {errno.EIO, errno.EBUSY, errno.EAGAIN, errno.ENETUNREACH, errno.EHOSTUNREACH}
# The exception classes for a lost connection, a timeout or a response that was cut short, by
# module. The libraries are optional and slow to import, so the classes are looked up when needed.
_TRANSIENT_TYPES = {
    "builtins": ("ConnectionError", "TimeoutError"),
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "asyncio": ("IncompleteReadError",),
    "botocore.exceptions": (
        "ConnectionClosedError",
        "ConnectionError",
        "IncompleteReadError",
        "ReadTimeoutError",
    ),
    "botocore.parsers": ("ResponseParserError",),
    "http.client": ("IncompleteRead",),
    # huggingface_hub uses one of the next three, depending on its version.
    "httpx": ("NetworkError", "TimeoutException"),
    "httpx2": ("NetworkError", "TimeoutException"),
    "requests": ("ConnectionError", "Timeout"),
    "urllib3.exceptions": ("ProtocolError", "TimeoutError"),
}
# Some of these are connection errors too, but a bad certificate stays bad.
_TLS_TYPES = {
    "aiohttp": ("ClientSSLError",),
    "botocore.exceptions": ("SSLError",),
    "requests.exceptions": ("SSLError",),
    "ssl": ("SSLError",),
}
_QUERY = re.compile(r"(https?://[^?]*)\?.*")


def with_retries(url: str, call: Callable[[], T]) -> T:
    """Return what `call` returns, and try it again after a transient error.

    Any other error is raised as an OSError that names the URL and holds none of its credentials.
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
        if not _is_transient(cause) or time.monotonic() >= deadline:
            raise _as_os_error(url, cause)
        # The jitter keeps many workers from retrying at the same moment.
        time.sleep(pause * random.uniform(0.5, 1))
        pause *= 2


def _is_instance(error: object, types: Mapping[str, tuple[str, ...]]) -> bool:
    """Tell whether an error has one of these types. A module that is not loaded raised nothing."""
    for module, names in types.items():
        for name in names:
            if isinstance(error, getattr(sys.modules.get(module), name, ())):
                return True
    return False


def _true_cause(error: BaseException) -> BaseException:
    """Return the error behind a FileNotFoundError, which fsspec raises for any HTTP failure."""
    cause = error.__cause__
    if cause is None or not isinstance(error, FileNotFoundError):
        return error
    if isinstance(cause, OSError) or _is_instance(cause, {"aiohttp": ("ClientError",)}):
        return cause
    return error


def _http_status(error: BaseException) -> int | None:
    """Return the HTTP status of an error from aiohttp or botocore, if it has one."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode") or None
    status = getattr(error, "status", None)
    return status if isinstance(status, int) else None


def _is_transient(error: BaseException) -> bool:
    # huggingface_hub's errors have their status in the response.
    status = _http_status(error) or getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(status, int):
        return status in (408, 429) or (status >= 500 and status != 501)
    if _is_instance(error, _TLS_TYPES):
        return False
    if _is_instance(error, _TRANSIENT_TYPES):
        return True
    return getattr(error, "errno", None) in _TRANSIENT_ERRNOS


def _as_os_error(url: str, error: BaseException) -> OSError:
    shown, status = without_credentials(url), _http_status(error)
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
