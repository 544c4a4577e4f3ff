"""Walks an Ogg file's pages. Decoders pass over lost ones, which shifts all that follows."""

import struct
import zlib
from typing import IO, NamedTuple

_HEADER = struct.Struct("<4sBBqIIIB")
_FIRST_PAGE, _LAST_PAGE = 2, 4
_LONGEST_OPUS_PACKET = 5760
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class Pages(NamedTuple):
    """What a walk over an Ogg file's pages found."""

    streams: int
    #: Whether the file ends inside a page.
    is_cut: bool
    #: The granule position that was reached before the first damaged page, if there is one.
    damaged_after: int | None
    #: Whether the pages are whole, and leave pauses out of an Opus stream, as a call's do.
    has_pauses: bool = False

    @property
    def truncation(self) -> str | None:
        """The sign that the file was cut short, if it was."""
        if self.is_cut:
            return "it ends in the middle of an Ogg page"
        return None


def walk_pages(stream: IO[bytes]) -> Pages | None:
    """Check each page's number and checksum. Return None if the stream is not Ogg."""
    stream.seek(0)
    numbers: dict[int, int] = {}
    granule, is_over, is_opus, has_pauses = 0, False, False, False
    while header := stream.read(_HEADER.size):
        if not b"OggS".startswith(header[:4]):
            if not numbers:
                return None
            # A tag may follow the last page.
            return Pages(len(numbers), False, None if is_over else granule)
        padded = header.ljust(_HEADER.size, b"\xff")
        _, _, flags, page_granule, serial, number, checksum, count = _HEADER.unpack(padded)
        table = stream.read(count)
        body = stream.read(sum(table))
        if len(table) < count or len(body) < sum(table):
            return Pages(len(numbers), True, None)
        # A recording of a broadcast joins its pages wherever they have got to.
        is_next = not granule or number in (0, numbers.get(serial, number - 1) + 1)
        without_checksum = header[:22] + bytes(4) + header[26:] + table + body
        if not is_next or checksum != _checksum(without_checksum):
            return Pages(len(numbers), False, granule)
        is_opus = is_opus or body.startswith(b"OpusHead")
        packets = len(table) - table.count(255)
        if is_opus and granule and page_granule - granule > packets * _LONGEST_OPUS_PACKET:
            has_pauses = True
        numbers[serial], granule = number, max(granule, page_granule)
        is_over = bool(flags & _LAST_PAGE)
    return Pages(len(numbers), False, None, has_pauses) if numbers else None


def find_links(stream: IO[bytes]) -> list[int]:
    """Return the offset of each Ogg file in a chain of them. Any other file is one link."""
    starts, offset, is_opening = [0], 0, True
    while True:
        stream.seek(offset)
        header = stream.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(b"OggS"):
            return starts
        _, _, flags, *_, count = _HEADER.unpack(header)
        if flags & _FIRST_PAGE and not is_opening:
            starts.append(offset)
        is_opening = bool(flags & _FIRST_PAGE)
        offset += _HEADER.size + count + sum(stream.read(count))


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with every bit in the other order, and nothing inverted."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_MIRRORED), "big")
