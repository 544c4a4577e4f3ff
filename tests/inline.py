import sys
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points, version
from unittest.mock import patch

from speechbuild import registry
from speechbuild.execution.local import InlineExecutor, LocalExecutor
from speechbuild.job import threads


@cache
def _entry_points(group, path):
    """Scan the installed distributions once for each `sys.path`, not twice for each build."""
    return entry_points(group=group)


@cache
def _version(name, path):
    """Read a library's metadata once for each `sys.path`."""
    return version(name)


@contextmanager
def builds_inline():
    """Every build runs as under --debug, which spares a second of starting workers."""
    with (
        patch.object(LocalExecutor, "execute", InlineExecutor.execute),
        patch.object(threads, "_STARTED_WITH_ONE", True),
        patch.object(registry, "entry_points", lambda group: _entry_points(group, tuple(sys.path))),
        patch("importlib.metadata.version", lambda name: _version(name, tuple(sys.path))),
    ):
        yield
