from contextlib import contextmanager
from unittest.mock import patch

from speechbuild.execution.local import InlineExecutor, LocalExecutor
from speechbuild.job import threads


@contextmanager
def builds_inline():
    """Every build runs as under --debug, which spares a second of starting workers."""
    with (
        patch.object(LocalExecutor, "execute", InlineExecutor.execute),
        patch.object(threads, "_STARTED_WITH_ONE", True),
    ):
        yield
