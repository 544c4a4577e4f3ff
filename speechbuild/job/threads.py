"""One compute thread per worker: sums then add up in one order, and workers share cores evenly."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_STARTED_WITH_ONE = ONE_THREAD.items() <= os.environ.items()


@contextmanager
def one_compute_thread() -> Iterator[None]:
    """Limit numerical libraries to one thread within a block.

    Our own workers start that way. Luigi's workers are the user's process, whose limits are put
    back.
    """
    with ExitStack() as stack:
        if not _STARTED_WITH_ONE:
            from threadpoolctl import threadpool_limits

            # The variables reach the libraries that are yet to load, the calls those that have.
            for name, value in ONE_THREAD.items():
                stack.callback(_restore, name, os.environ.get(name))
                os.environ[name] = value
            torch = sys.modules.get("torch")
            if torch:
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(1)
            stack.enter_context(threadpool_limits(1))
        yield


def _restore(name: str, value: str | None) -> None:
    if value is None:
        del os.environ[name]
    else:
        os.environ[name] = value
