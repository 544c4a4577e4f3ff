"""The bytes of a file as the decoders get them."""

import os
from typing import IO, Any, cast


def part_of(stream: IO[bytes], start: int, end: int | None = None) -> IO[bytes]:
    """Return a stream of the bytes from `start` to `end`, with a position of its own.

    It has no name, from which FFmpeg would guess the format. A damaged header can point anywhere,
    so a seek never raises: one to before the start stays where it is, and returns -1.
    """
    if end is None:
        end = stream.seek(0, os.SEEK_END)
    return cast(IO[bytes], _Part(stream, start, end - start))


class _Part:
    def __init__(self, stream: IO[bytes], start: int, size: int) -> None:
        self._stream, self._start, self._size = stream, start, size
        self._position = 0

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if not 0 <= position < 1 << 63:
            return -1
        self._position = position
        return position

    def read(self, size: int) -> bytes:
        size = min(size, self._size - self._position)
        if size <= 0:
            return b""
        self._stream.seek(self._start + self._position)
        data = self._stream.read(size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
