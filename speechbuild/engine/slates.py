"""Finds out which utterance killed a worker.

A worker writes the ids of each batch on its slate before the step sees them. If it dies, its parent
reads the slate, and those utterances become suspects, which the retry runs first and one at a time.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from speechbuild.cache import files
from speechbuild.engine.run import Run

_slate: int | None = None


def take_slate(descriptor: int) -> None:
    """From now on this process writes what it works on."""
    global _slate
    _slate = descriptor


@contextmanager
def working_on(ids: list[str]) -> Iterator[None]:
    if _slate is None:
        yield
        return
    # A line ends what is written, so the slate need not be wiped first.
    os.pwrite(_slate, msgspec.json.encode(ids) + b"\n", 0)
    try:
        yield
    finally:
        os.pwrite(_slate, b"[]\n", 0)


def read_slate(descriptor: int) -> list[str]:
    """Return what a worker is working on, or was when it died."""
    written = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
    try:
        return msgspec.json.decode(written.partition(b"\n")[0], type=list[str])
    except msgspec.DecodeError:
        return []


def suspects(run: Run, position: int, partition: int) -> set[str]:
    return files.load_if_sound(_suspects_file(run, position, partition), set[str]) or set()


def add_suspects(run: Run, position: int, partition: int, ids: list[str]) -> None:
    known = suspects(run, position, partition)
    files.save(_suspects_file(run, position, partition), known.union(ids))


def _suspects_file(run: Run, position: int, partition: int) -> Path:
    return run.folder / "suspects" / f"{position}-{partition}"
