"""Chooses spans from the top down: the longest pause first, and then within each side.

Every frame of speech ends up in exactly one span. All numbers here count frames.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# What Silero VAD takes.
RATE, FRAME_SAMPLES = 16000, 512
FRAME_SECONDS = FRAME_SAMPLES / RATE


class Limits(NamedTuple):
    """The settings of `split`, in frames."""

    shortest: int
    #: At least twice the shortest, so that any span that is too long can be cut.
    longest: int
    min_pause: int
    max_pause: int
    margin: int


class Cutter:
    """Chooses the spans of one recording, given which of its frames are speech."""

    def __init__(
        self, is_speech: NDArray[np.bool_], scores: NDArray[np.float32], limits: Limits
    ) -> None:
        self._scores, self._limits = scores, limits
        edges = np.flatnonzero(np.diff(is_speech, prepend=False, append=False))
        #: The start and the end of each run of speech. The pause `i` follows the run `i`.
        self._starts, self._ends = edges[0::2], edges[1::2]
        self._pauses = self._starts[1:] - self._ends[:-1]
        self._middles = self._ends[:-1] + self._pauses // 2

    def spans(self) -> Iterator[tuple[int, int]]:
        """Yield each span's start and end, in order. Spans do not overlap."""
        if not len(self._starts):
            return
        stretches = [(0, len(self._scores))]
        while stretches:
            low, high = stretches.pop()
            first = np.searchsorted(self._ends, low, "right")
            last = np.searchsorted(self._starts, high) - 1
            if first > last:
                continue
            start = max(low, int(self._starts[first]) - self._limits.margin)
            end = min(high, int(self._ends[last]) + self._limits.margin)
            cut = self._wanted_cut(slice(first, last), low, start, end, high)
            if cut is None and end - start > self._limits.longest:
                cut = self._forced_cut(slice(first, last), start, end)
            if cut is None:
                yield self._widened(low, start, end, high)
            else:
                stretches += [(cut, high), (low, cut)]

    def _wanted_cut(self, among: slice, low: int, start: int, end: int, high: int) -> int | None:
        """Return the middle of the longest pause that is worth cutting at, if there is one."""
        limits, pauses, middles = self._limits, self._pauses[among], self._middles[among]
        beyond_margin = np.maximum(pauses // 2 - limits.margin, 0)
        smaller_side = np.minimum(middles - start, end - middles) - beyond_margin
        # A short side keeps its neighbour, unless that is far off.
        is_wanted = (smaller_side >= limits.shortest) | (pauses > limits.max_pause)
        has_room = np.minimum(middles - low, high - middles) >= limits.shortest
        return self._longest(among, (pauses >= limits.min_pause) & is_wanted & has_room)

    def _forced_cut(self, among: slice, start: int, end: int) -> int:
        """Return a cut in any pause that leaves room, or else at the weakest frame."""
        limits, middles = self._limits, self._middles[among]
        first, last = start + limits.shortest, end - limits.shortest
        cut = self._longest(among, (first <= middles) & (middles <= last))
        if cut is not None:
            return cut
        return first + int(self._scores[first : min(last, start + limits.longest) + 1].argmin())

    def _longest(self, among: slice, is_allowed: NDArray[np.bool_]) -> int | None:
        if not is_allowed.any():
            return None
        return int(self._middles[among][(self._pauses[among] * is_allowed).argmax()])

    def _widened(self, low: int, start: int, end: int, high: int) -> tuple[int, int]:
        length = min(max(end - start, self._limits.shortest), high - low)
        start = min(max(low, start - (length - (end - start)) // 2), high - length)
        return start, start + length
