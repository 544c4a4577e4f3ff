"""Finds out which utterance killed or stalled a worker.

A worker writes the ids of each batch to its in-flight record before the step sees them. If it dies,
its parent reads the record. Those utterances become suspects, which the retry runs first and one at
a time.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from speechbuild.cache import files
from speechbuild.job.paths import RunPaths

#: The record's file descriptor, in a worker of our own pool.
_record: int | None = None


def start_recording(descriptor: int) -> None:
    """Have this process write what it works on to an open file."""
    global _record
    _record = descriptor


def is_recording() -> bool:
    """Return whether this process is a worker of our own pool."""
    return _record is not None


@contextmanager
def working_on(ids: list[str]) -> Iterator[None]:
    """Keep these ids in the in-flight record during a block."""
    if _record is None:
        yield
        return
    # A line break ends what is written, so the record need not be wiped first.
    os.pwrite(_record, msgspec.json.encode(ids) + b"\n", 0)
    try:
        yield
    finally:
        os.pwrite(_record, b"[]\n", 0)


def read_record(descriptor: int) -> list[str]:
    """Return what a worker is working on, or was when it died."""
    written = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
    try:
        return msgspec.json.decode(written.partition(b"\n")[0], type=list[str])
    except msgspec.DecodeError:
        return []


def load_suspects(paths: RunPaths, step_index: int, partition: int) -> set[str]:
    return files.load_if_sound(paths.suspects(step_index, partition), set[str]) or set()


def add_suspects(paths: RunPaths, step_index: int, partition: int, ids: list[str]) -> None:
    known = load_suspects(paths, step_index, partition)
    files.save(paths.suspects(step_index, partition), known.union(ids))
