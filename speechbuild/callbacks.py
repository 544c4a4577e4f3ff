"""Recovers the errors that C libraries swallow.

libsndfile and FFmpeg read through Python callbacks. An exception in one, such as a disk's error or
Ctrl-C, can be printed and dropped, and the library carries on as if the file had ended there. What
it returns then must not be cached.
"""

import errno
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def swallowed_errors() -> Iterator[Callable[[], None]]:
    """Yield a function that raises the first swallowed error. Leaving the block calls it too."""
    caught: list[BaseException] = []
    previous = sys.unraisablehook

    def catch(event: "sys.UnraisableHookArgs") -> None:
        error = event.exc_value
        if isinstance(error, KeyboardInterrupt):
            caught.append(error)
        elif error is None or "callback" not in (event.err_msg or ""):
            previous(event)
        # A seek to where a damaged header points is the data's fault, and the library sees it fail.
        elif not (isinstance(error, OSError) and error.errno == errno.EINVAL):
            caught.append(error)

    def check() -> None:
        if caught:
            raise caught[0]

    sys.unraisablehook = catch
    try:
        yield check
    finally:
        sys.unraisablehook = previous
        check()
