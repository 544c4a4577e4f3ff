"""Signal handlers that last for a block."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def on_signal(number: int, handler: Any) -> Iterator[None]:
    """Handle a signal within a block.

    This does nothing outside the main thread, or where the old handler is not Python's to restore.
    """
    previous = signal.getsignal(number)
    if threading.current_thread() is not threading.main_thread() or previous is None:
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
