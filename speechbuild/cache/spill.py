"""Holds what grows with a corpus in a temporary file, so that a process's memory does not."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_BYTES_IN_MEMORY = 1 << 25
_BYTES_SORTED_AT_ONCE = 1 << 26


class Spill:
    """A list of blocks of bytes. All but the first few megabytes lie in a file without a name."""

    def __init__(self) -> None:
        #: Each block itself, or its offset and its size in the file.
        self._blocks: list[bytes | tuple[int, int]] = []
        self._room = _BYTES_IN_MEMORY
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return len(self._blocks)

    def __iter__(self) -> Iterator[bytes]:
        return (self[number] for number in range(len(self)))

    def __getitem__(self, number: int) -> bytes:
        block = self._blocks[number]
        if isinstance(block, bytes):
            return block
        assert self._file
        offset, size = block
        return os.pread(self._file.fileno(), size, offset)

    def __setitem__(self, number: int, block: bytes) -> None:
        self._blocks[number] = self._store(block)

    def append(self, block: bytes) -> None:
        self._blocks.append(self._store(block))

    def _store(self, block: bytes) -> bytes | tuple[int, int]:
        if len(block) <= self._room:
            self._room -= len(block)
            return block
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="speechbuild-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        offset = self._file.tell()
        try:
            self._file.write(block)
            self._file.flush()
        except OSError as error:
            # So that a full disk can be named.
            error.filename = tempfile.gettempdir()
            raise
        return offset, len(block)


def sort_by_digest(
    parts: Iterable[NDArray[np.void]], dtype: np.dtype[Any], column: str, count: int
) -> Iterator[NDArray[np.void]]:
    """Yield the `count` records of these arrays in stretches, in the order of a column of digests.

    Digests are spread evenly, so equal ranges of them make stretches of about equal size.
    """
    ranges = count * dtype.itemsize // _BYTES_SORTED_AT_ONCE + 1
    starts = np.array([2**64 * number // ranges for number in range(1, ranges)], np.uint64)
    blocks = Spill()
    for part in parts:
        ordered = part[np.argsort(part[column])]
        for stretch in np.split(ordered, np.searchsorted(ordered[column], starts)):
            blocks.append(stretch.tobytes())
    for first in range(ranges):
        joined = b"".join(blocks[number] for number in range(first, len(blocks), ranges))
        records = np.frombuffer(joined, dtype)
        yield records[np.argsort(records[column])]
