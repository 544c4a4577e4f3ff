"""Places a text's words among the heard letters, a window at a time between anchors."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild_models.segmenting.anchors import MAX_STRIDE, Anchor, Index
from speechbuild_models.segmenting.book import Book, Boundary
from speechbuild_models.segmenting.heard import FRAMES_PER_SECOND, PAUSE, Heard
from speechbuild_models.segmenting.kernels import match_letters
from speechbuild_models.segmenting.letters import code_points

# Letters. The end of a window is placed again with the next one, which sees what follows it.
_WINDOW, _OVERLAP = 600, 200
# What it costs, in right letters, to leave the text or to take it up again.
_AT_PUNCTUATION, _AT_ANY_WORD, _WITHOUT_PAUSE = 1, 4, 1.5
# For each second outside the row's span. It decides between two readings of the same words.
_OUTSIDE_SPAN = 0.1


class Placed(NamedTuple):
    """Some words of the book, and the heard letters that they are. Both ranges are half open."""

    first: int
    stop: int
    low: int
    high: int


class Placer:
    """Finds where the words of one book are in one recording."""

    def __init__(self, book: Book, heard: Heard, span: tuple[float, float]) -> None:
        """`span` has the frames at which the row says that its text begins and ends."""
        self._book, self._heard, self._span = book, heard, span

    def words(self) -> Iterator[Placed]:
        """Yield each word that seems to be read, in the order of the recording."""
        book, letters = self._book, len(self._heard.letters)
        if max(letters, len(book.letters)) <= _WINDOW + _OVERLAP:
            yield from self._align(Placed(0, len(book), 0, letters))
            return
        passages = Index(book.letters).passages(self._heard.letters)
        limits = [*(passage[0].heard for passage in passages[1:]), letters]
        low = 0
        for passage, limit in zip(passages, limits, strict=False):
            for word in self._passage(passage, low, limit):
                low = word.high
                yield word

    def _passage(self, anchors: list[Anchor], low: int, limit: int) -> Iterator[Placed]:
        """Yield the words of one passage, which lies between two heard letters."""
        book = self._book
        low = max(low, anchors[0].heard - MAX_STRIDE)
        first = book.word_at(anchors[0].text - MAX_STRIDE)
        at = 0
        while True:
            while at < len(anchors) and self._is_near(anchors[at], first, low):
                at += 1
            end = anchors[min(at, len(anchors) - 1)]
            reach = _OVERLAP if at < len(anchors) else MAX_STRIDE
            stop = min(len(book), book.word_at(end.text + reach) + 1)
            words = self._align(Placed(first, stop, low, max(low, min(limit, end.heard + reach))))
            if at == len(anchors):
                yield from words
                return
            settled = [word for word in words if word.high <= end.heard]
            yield from settled
            if settled:
                first, low = settled[-1].stop, settled[-1].high
            first = max(first, book.word_at(end.text - MAX_STRIDE))
            low = max(low, end.heard - MAX_STRIDE)
            at += 1

    def _is_near(self, anchor: Anchor, first: int, low: int) -> bool:
        return max(anchor.heard - low, anchor.text - self._book.offsets[first]) < _WINDOW

    def _align(self, window: Placed) -> list[Placed]:
        offsets = np.array(self._book.offsets[window.first : window.stop + 1])
        text = code_points(self._book.letters[offsets[0] : offsets[-1]])
        heard = code_points(self._heard.letters[window.low : window.high])
        offsets -= offsets[0]
        text_edges = np.full(len(text) + 1, np.inf, np.float32)
        boundaries = np.frombuffer(self._book.boundaries, np.uint8)[window.first : window.stop + 1]
        text_edges[offsets] = np.where(boundaries > Boundary.NONE, _AT_PUNCTUATION, _AT_ANY_WORD)
        heard_edges = self._heard_edges(window.low, window.high)
        # The window's start may be in the middle of a sentence, and of a heard word.
        text_edges[0] = 0
        heard_edges[0] = min(heard_edges[0], _WITHOUT_PAUSE)
        ranges = match_letters(text, heard, text_edges, heard_edges)
        lows, highs = ranges[offsets[:-1], 0].tolist(), ranges[offsets[1:] - 1, 1].tolist()
        return [
            Placed(word, word + 1, window.low + low, window.low + high)
            for word, low, high in zip(range(window.first, window.stop), lows, highs, strict=True)
            if low >= 0
        ]

    def _heard_edges(self, low: int, high: int) -> NDArray[np.float32]:
        heard, part = self._heard, slice(low, high + 1)
        costs = np.where(heard.gaps[part] >= PAUSE, 0, _WITHOUT_PAUSE)
        frames = np.append(heard.spikes[low:high, 1], heard.stop_before(high))
        outside = np.abs(frames - frames.clip(*self._span)) / FRAMES_PER_SECOND
        costs = costs + _OUTSIDE_SPAN * outside
        return np.where(heard.begins_word[part], costs, np.inf).astype(np.float32)
