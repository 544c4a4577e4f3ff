"""Decides whether a clip is on a list of ids, also once `split` or `speed` has made pieces."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from speechbuild_audio.ignore_file import comparable

_PIECE = re.compile(r"(.*?)(?:@(\d+\.\d{3})-(\d+\.\d{3}))?(-sp\d+\.\d+)?", re.DOTALL)
# Neighbours share this many seconds of a pause when a margin changes.
_SHARED_PAUSE = 0.5


class PieceId(NamedTuple):
    """The parts of an id such as `talk@10.560-12.736-sp0.9`."""

    row: str
    #: Its start and end within the row, if `split` cut it.
    span: tuple[float, float] | None
    #: The suffix that `speed` gave it, if any.
    copy: str

    @classmethod
    def parse(cls, name: str) -> "PieceId":
        """Split an id into its parts. An id with no suffix is all `row`."""
        found = _PIECE.fullmatch(name)
        assert found
        row, start, end, copy = found.groups()
        return cls(row, (float(start), float(end)) if start else None, copy or "")

    def covers(self, other: "PieceId") -> bool:
        """Tell whether ignoring this piece means ignoring another piece of the same row."""
        if self.copy not in ("", other.copy):
            return False
        if self.span is None or other.span is None:
            return self.span is None
        (start, end), (other_start, other_end) = self.span, other.span
        shared = min(end, other_end) - max(start, other_start)
        return shared > min(_SHARED_PAUSE, (end - start) / 2, (other_end - other_start) / 2)


class IgnoredIds:
    """An id stands for its audio: every copy of it, and its span wherever the cuts fall."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_row: dict[str, list[PieceId]] = defaultdict(list)
        for entry in (PieceId.parse(comparable(name)) for name in names):
            self._by_row[entry.row].append(entry)

    def __contains__(self, name: str) -> bool:
        piece = PieceId.parse(comparable(name))
        return any(entry.covers(piece) for entry in self._by_row.get(piece.row, ()))

    def has_a_span_within(self, name: str) -> bool:
        """Tell whether this is a whole row, and the list has a piece of it."""
        piece = PieceId.parse(comparable(name))
        entries = self._by_row.get(piece.row, ())
        return piece.span is None and any(entry.span for entry in entries)
