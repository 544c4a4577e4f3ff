"""Shortens the start of each Python process that a test runs. conftest.py puts it on their path."""

import atexit
import gc
import os
import sys

# The collector would otherwise go through all of torch and transformers again and again.
gc.set_threshold(100_000)
atexit.register(gc.freeze)

_PROGRAMS = {"speechbuild", "speechbuild.execution.worker", "luigi", "luigid"}
_PROGRAMS |= {"tests.second_process"}
if not _PROGRAMS.isdisjoint(map(os.path.basename, sys.orig_argv[1:4])):
    # As in a plain install. The tests' own libraries bring these, and then pyarrow and Luigi import
    # them for nothing.
    sys.path.insert(0, os.path.join(os.path.dirname(__file__), "absent"))
