"""`luigid`, as a host reaches it: with the patience to outlast a restart."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import luigi.configuration
from luigi.rpc import RemoteScheduler, RPCError

from speechbuild.errors import BuildError, RecipeError

_SECONDS_BETWEEN_TRIES = 0.5
# In units of the host timeout: for a first answer, and for a scheduler that has answered before.
_FIRST_WAIT, _LATER_WAIT = 1, 10


class HostFault(BuildError):
    """This host cannot go on. The others may."""


class Luigid:
    """Has the methods of Luigi's scheduler."""

    def __init__(self, url: str, timeout: float, warn: Callable[[str], None]) -> None:
        if not _is_address(url):
            raise RecipeError(f"the scheduler should be a URL such as http://head:8082, not {url}")
        #: Called while it waits, and raises if there is no more need to.
        self.watch: Callable[[], None] = lambda: None
        self._url = url
        self._timeout = timeout
        self._warn = warn
        self._has_answered = False
        self._remote = _connect_without_retries(url, timeout)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, **arguments: Any) -> Any:
        patience = self._timeout * (_LATER_WAIT if self._has_answered else _FIRST_WAIT)
        deadline = None
        while True:
            try:
                answer = getattr(self._remote, method)(**arguments)
            # The others are what some other server's answer leads to.
            except (RPCError, OSError, ValueError, LookupError, TypeError) as error:
                if deadline is None:
                    deadline = time.monotonic() + patience
                    self._warn(f"luigid does not answer at {self._url}; waiting {patience:.0f} s")
                if time.monotonic() > deadline:
                    cause = getattr(error, "sub_exception", None) or error
                    raise HostFault(
                        f"luigid has not answered at {self._url} for {patience:.0f} s "
                        f"({type(cause).__name__}). Start it and build again. Finished work is "
                        "kept."
                    ) from None
                self.watch()
                time.sleep(_SECONDS_BETWEEN_TRIES)
            else:
                self._has_answered = True
                return answer


def _connect_without_retries(url: str, timeout: float) -> RemoteScheduler:
    """Return a client that tries each call once. Luigi would sleep half a minute between tries.

    The client takes this only from Luigi's configuration, which is put back afterwards.
    """
    configuration = luigi.configuration.get_config()
    attempts = configuration.getint("core", "rpc_retry_attempts", 3)
    logs = configuration.getboolean("core", "rpc_log_retries", True)
    try:
        configuration.set("core", "rpc_retry_attempts", "1")
        configuration.set("core", "rpc_log_retries", "false")
        return RemoteScheduler(url, connect_timeout=timeout)
    finally:
        configuration.set("core", "rpc_retry_attempts", str(attempts))
        configuration.set("core", "rpc_log_retries", str(logs))


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
