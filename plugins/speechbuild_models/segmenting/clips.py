"""Chooses clips among the speech that agrees with its text. All times here count frames."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from speechbuild_models.segmenting.book import Book, Boundary
from speechbuild_models.segmenting.heard import FRAMES_PER_SECOND, PAUSE, Heard
from speechbuild_models.segmenting.phrases import adjoin
from speechbuild_models.segmenting.placing import Placed

# The least and the most that a clip keeps before its first letter, and after its last. A letter is
# written as its sound begins, so the end needs more.
_LEAD, _TAIL = (8, 14), (12, 20)
# A longer pause may hold music or speech that the model did not write down.
_MAX_PAUSE = 2 * FRAMES_PER_SECOND
# In choosing where to divide a sentence, a grade of punctuation is worth so many frames of pause.
_PUNCTUATION_WORTH = 15

Run = list[Placed]


class Clip(NamedTuple):
    """Blocks in a row, and the frames that they are cut at."""

    blocks: Run
    start: int
    stop: int


class Cutter:
    """Makes the clips of one recording."""

    def __init__(self, book: Book, heard: Heard, shortest: int, longest: int) -> None:
        self._book, self._heard = book, heard
        self._shortest, self._longest = shortest, longest

    def clips(self, blocks: Run) -> Iterator[Clip]:
        """Yield a clip for each sentence. One is outside the limits only if it cannot be helped."""
        for stretch in _divided(blocks, [not self._may_join(*pair) for pair in pairwise(blocks)]):
            sentences = _divided(stretch, [self._begins_sentence(each) for each in stretch[1:]])
            parts = [part for sentence in sentences for part in self._within_longest(sentence)]
            yield from (self._widened(self.cut(run)) for run in self._with_short_joined(parts))

    def cut(self, run: Run) -> Clip:
        """Return a run of blocks as a clip, with each end at a quiet frame of its pause."""
        heard, low, high = self._heard, run[0].low, run[-1].high
        first, last = heard.start_of(low), heard.stop_before(high)
        floor, ceiling = self._parting(low), self._parting(high)
        start = self._quietest(max(floor, first - _LEAD[1]), max(floor, first - _LEAD[0]))
        stop = self._quietest(min(ceiling, last + _TAIL[0]), min(ceiling, last + _TAIL[1]))
        return Clip(run, start, stop)

    def _widened(self, clip: Clip) -> Clip:
        """Return a clip that is too short with more of its pauses, if that makes it long enough."""
        floor, ceiling = self._parting(clip.blocks[0].low), self._parting(clip.blocks[-1].high)
        lack = self._shortest - (clip.stop - clip.start)
        if lack <= 0 or ceiling - floor < self._shortest:
            return clip
        start = min(max(floor, clip.start - lack // 2), ceiling - self._shortest)
        return Clip(clip.blocks, start, start + self._shortest)

    def _parting(self, letter: int) -> int:
        """Return the frame that parts a letter from the one before, so that no clips overlap."""
        if letter in (0, len(self._heard.letters)):
            return len(self._heard.levels) if letter else 0
        before, after = self._heard.stop_before(letter), self._heard.start_of(letter)
        gap = max(0, after - before)
        if gap > 2 * _TAIL[1]:
            return before + gap // 2
        # Each letter keeps a frame to itself, if there is room.
        return self._quietest(before + (gap + 1) // 3, after - (gap + 4) // 6)

    def _quietest(self, first: int, last: int) -> int:
        """Return the edge between frames, from `first` to `last`, that has the quietest sides."""
        levels = self._heard.levels
        edges = np.arange(first, max(first, last) + 1)
        around = (edges[:, None] + np.arange(-1, 1)).clip(0, len(levels) - 1)
        return int(edges[levels[around].sum(axis=1).argmin()])

    def _length(self, run: Run) -> int:
        clip = self.cut(run)
        return clip.stop - clip.start

    def _may_join(self, left: Placed, right: Placed) -> bool:
        gap = int(self._heard.gaps[right.low])
        is_after_heading = gap >= PAUSE and self._book.ends_heading(right.first)
        return adjoin(left, right) and gap <= _MAX_PAUSE and not is_after_heading

    def _begins_sentence(self, block: Placed) -> bool:
        is_after_pause = bool(self._heard.gaps[block.low] >= PAUSE)
        return is_after_pause and self._book.boundaries[block.first] >= Boundary.SENTENCE

    def _within_longest(self, run: Run) -> Iterator[Run]:
        """Yield a sentence whole, or else divided at its best places."""
        runs = [run]
        while runs:
            run = runs.pop()
            if len(run) == 1 or self._length(run) <= self._longest:
                yield run
            else:
                at = self._best_division(run)
                runs += [run[at:], run[:at]]

    def _best_division(self, run: Run) -> int:
        """Prefer a pause, then two sides that are long enough, then strong punctuation."""
        heard = self._heard
        start, stop = heard.start_of(run[0].low), heard.stop_before(run[-1].high)

        def merit(at: int) -> tuple[bool, bool, float]:
            first, _, low, _ = run[at]
            gap = int(heard.gaps[low])
            side = min(heard.stop_before(low) - start, stop - heard.start_of(low))
            worth = _PUNCTUATION_WORTH * (self._book.boundaries[first] + 2 * side / (stop - start))
            return side >= self._shortest, gap >= PAUSE, worth + min(gap, FRAMES_PER_SECOND)

        # A text without punctuation is one sentence of any length. Only its start is searched.
        reach = start + 4 * self._longest
        near = 2
        while near < len(run) and heard.start_of(run[near].low) < reach:
            near += 1
        return max(range(1, near), key=merit)

    def _with_short_joined(self, parts: list[Run]) -> list[Run]:
        """Join each part that is too short to a neighbour: the one that the text binds it to."""
        boundaries, done = self._book.boundaries, list[Run]()
        for at, part in enumerate(parts):
            if self._length(part) >= self._shortest:
                done.append(part)
                continue
            fits_before = bool(done) and self._length(done[-1] + part) <= self._longest
            fits_after = at + 1 < len(parts) and self._length(part + parts[at + 1]) <= self._longest
            is_bound_before = boundaries[part[0].first] < boundaries[part[-1].stop]
            if fits_before and (is_bound_before or not fits_after):
                done[-1] = done[-1] + part
            elif fits_after:
                parts[at + 1] = part + parts[at + 1]
            else:
                done.append(part)
        return done


def _divided(run: Run, is_division: list[bool]) -> list[Run]:
    """Return the parts of a run, given whether to divide it between each two blocks."""
    edges = [0, *(at for at, divides in enumerate(is_division, 1) if divides), len(run)]
    return [run[start:stop] for start, stop in pairwise(edges) if start < stop]
