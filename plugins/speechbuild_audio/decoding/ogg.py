"""Walks an Ogg file's pages. Decoders pass over lost ones, which shifts all that follows."""

import struct
import zlib
from typing import IO, NamedTuple

_HEADER = struct.Struct("<4sBBqIIIB")
_LAST_PAGE = 4
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Pages(NamedTuple):
    streams: int
    #: Whether the file ends inside a page.
    is_cut: bool
    #: The granule position that was reached before the first damaged page, if there is one.
    damaged_after: int | None

    @property
    def truncation(self) -> str | None:
        return "it ends in the middle of an Ogg page" if self.is_cut else None


def walk_pages(stream: IO[bytes]) -> Pages | None:
    """None if it is no Ogg file."""
    stream.seek(0)
    numbers: dict[int, int] = {}
    granule, is_over = 0, False
    while header := stream.read(_HEADER.size):
        if not b"OggS".startswith(header[:4]):
            # A tag may follow the last page.
            return Pages(len(numbers), False, None if is_over else granule) if numbers else None
        padded = header.ljust(_HEADER.size, b"\xff")
        _, _, flags, position, serial, number, checksum, count = _HEADER.unpack(padded)
        body = stream.read(sum(table := stream.read(count)))
        if len(table) < count or len(body) < sum(table):
            return Pages(len(numbers), True, None)
        # A recording of a broadcast joins its pages wherever they have got to.
        is_next = not granule or number in (0, numbers.get(serial, number - 1) + 1)
        if not is_next or checksum != _checksum(
            header[:22] + bytes(4) + header[26:] + table + body
        ):
            return Pages(len(numbers), False, granule)
        numbers[serial], granule = number, max(granule, position)
        is_over = bool(flags & _LAST_PAGE)
    return Pages(len(numbers), False, None) if numbers else None


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with every bit in the other order, and nothing inverted."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_MIRRORED), "big")
