"""Turns one recording and its text into clips, and into a drop for all that is left out."""

import math
from collections.abc import Iterator
from dataclasses import replace
from textwrap import shorten
from typing import Any

import numpy as np

from speechbuild import Drop, Piece, Recording
from speechbuild_models.segmenting.book import Book
from speechbuild_models.segmenting.clips import Clip, Cutter
from speechbuild_models.segmenting.heard import FRAMES_PER_SECOND, Heard, seconds
from speechbuild_models.segmenting.letters import letters_of
from speechbuild_models.segmenting.listening import widened
from speechbuild_models.segmenting.phrases import adjoin, blocks_of, joined, phrases_of
from speechbuild_models.segmenting.placing import Placed, Placer
from speechbuild_models.segmenting.verifying import Difference, differences_in

# Frames. A word's last letter is written as its sound begins.
_LAST_SOUND = 4
# A shorter stretch without speech is a pause, and gets no drop.
_LONGEST_PAUSE = 5 * FRAMES_PER_SECOND
# Each difference may pass as a slip in a clip that is nothing but differences, as "No." for "so".
_LEAST_SCORE = 0.1
_QUOTED = 80


class Segmentation:
    """One recording beside its text."""

    def __init__(self, recording: Recording, book: Book, heard: Heard) -> None:
        self._recording, self._book, self._heard = recording, book, heard
        #: The second of the file at which frame 0 begins.
        self._origin = widened(recording).offset
        start = (recording.offset - self._origin) * FRAMES_PER_SECOND
        stop = start + (recording.duration or math.inf) * FRAMES_PER_SECOND
        #: The row's own frames, among those that were heard.
        self._span = round(start), round(min(stop, len(heard.levels)))
        self._is_span = recording.offset > 0 or recording.duration is not None
        words = Placer(book, heard, self._span).words()
        self._placed = blocks_of(words, book, heard, self._is_span)
        self._agreeing: list[Placed] = []
        self._costs: dict[int, float] = {}
        self._misreadings: list[tuple[Placed, Difference]] = []
        for phrase in phrases_of(self._placed, book, heard):
            self._verify(phrase)

    def pieces(self, min_duration: float, max_duration: float) -> list[Piece]:
        """Return the clips and the drops. Raise Drop if nothing agrees."""
        if not self._agreeing:
            raise Drop("no_match", self._why_nothing_agrees())
        shortest = math.ceil(min_duration * FRAMES_PER_SECOND)
        longest = math.floor(max_duration * FRAMES_PER_SECOND)
        cutter = Cutter(self._book, self._heard, shortest, longest)
        whole = self._as_one_clip(cutter, longest)
        if whole:
            return [Piece("", whole)]
        pieces, covered = [], []
        for clip in cutter.clips(self._agreeing):
            drop = self._fault_of(clip, shortest, longest)
            pieces.append(self._piece(clip.start, clip.stop, drop or self._fields(clip)))
            covered.append(joined(clip.blocks))
        for phrase, difference in self._misreadings:
            detail = f"{self._describe(difference)}, in {self._quote_text(phrase)}"
            clip = cutter.cut([phrase])
            pieces.append(self._piece(clip.start, clip.stop, Drop("misread", detail)))
            covered.append(phrase)
        return [*pieces, *self._other_audio(covered), *self._other_text(covered)]

    def _verify(self, phrase: list[Placed]) -> None:
        differences = list(differences_in(phrase, self._book, self._heard))
        misreadings = [each for each in differences if each.is_misreading]
        if misreadings:
            self._misreadings.append((joined(phrase), misreadings[0]))
        else:
            self._agreeing += phrase
            self._costs |= {each.block.low: each.cost for each in differences}

    def _fault_of(self, clip: Clip, shortest: int, longest: int) -> Drop | None:
        whole, length = joined(clip.blocks), clip.stop - clip.start
        if self._score(clip.blocks) < _LEAST_SCORE:
            heard = self._quote_heard(whole.low, whole.high)
            return Drop("misread", f"{self._quote_text(whole)} sounds like {heard}")
        if shortest <= length <= longest:
            return None
        reason = "too_short" if length < shortest else "too_long"
        return Drop(reason, f"{seconds(length):g} s: {self._quote_text(whole)}")

    def _score(self, blocks: list[Placed]) -> float:
        cost = sum(self._costs.get(block.low, 0) for block in blocks)
        return round(math.exp(-cost / (blocks[-1].high - blocks[0].low)), 4)

    def _as_one_clip(self, cutter: Cutter, longest: int) -> dict[str, Any] | None:
        """Return the fields of a row that is short, and whose whole text is read in one go."""
        blocks, frames = self._agreeing, len(self._heard.levels)
        whole = joined(blocks)
        if (whole.first, whole.stop) != (0, len(self._book)):
            return None
        if not all(map(adjoin, blocks, blocks[1:])) or self._score(blocks) < _LEAST_SCORE:
            return None
        if self._is_span:
            clip = cutter.cut(blocks)
            return self._fields(clip) if clip.stop - clip.start <= longest else None
        if frames > longest or (whole.low, whole.high) != (0, len(self._heard.letters)):
            return None
        return self._fields(Clip(blocks, 0, frames)) | {"recording": self._recording}

    def _fields(self, clip: Clip) -> dict[str, Any]:
        book, whole = self._book, joined(clip.blocks)
        heard_words = self._heard.words(whole.low, whole.high).split()

        def text(first: int, stop: int) -> str:
            return book.text(first, stop, lambda word: letters_of(word) in heard_words)

        words = []
        for block in clip.blocks:
            edges = [seconds(edge - clip.start) for edge in self._word_edges(block, clip)]
            for word, start, end in zip(
                range(block.first, block.stop), edges, edges[1:], strict=False
            ):
                words.append([text(word, word + 1), start, end])
        offset, duration = self._in_file(clip.start), seconds(clip.stop - clip.start)
        return {
            "recording": replace(self._recording, offset=offset, duration=duration),
            "text": text(whole.first, whole.stop),
            "align_score": self._score(clip.blocks),
            "words": words,
        }

    def _word_edges(self, block: Placed, clip: Clip) -> list[float]:
        """Return the frames between a block's words, which share its time by their letters."""
        heard, offsets = self._heard, self._book.offsets[block.first : block.stop + 1]
        stop = min(heard.stop_before(block.high) + _LAST_SOUND, heard.start_of(block.high))
        frames = max(heard.start_of(block.low), clip.start), min(stop, clip.stop)
        return list(np.interp(offsets, (offsets[0], offsets[-1]), frames))

    def _other_audio(self, covered: list[Placed]) -> Iterator[Piece]:
        """Yield a drop for each stretch of the row that is in no clip, and is more than a pause."""
        heard, blocks = self._heard, sorted(covered, key=lambda block: block.low)
        lows, highs = [0, *(each.high for each in blocks)], [each.low for each in blocks]
        for low, high in zip(lows, [*highs, len(heard.letters)], strict=True):
            if low < high:
                start, stop = heard.start_of(low), heard.stop_before(high)
                drop = Drop("unmatched_audio", f"it sounds like {self._quote_heard(low, high)}")
            else:
                start, stop = heard.stop_before(low), heard.start_of(high)
                drop = Drop("no_speech", "the model hears no words in it")
            start, stop = max(start, self._span[0]), min(stop, self._span[1])
            if stop - start > (0 if low < high else _LONGEST_PAUSE):
                yield self._piece(start, stop, drop)

    def _other_text(self, covered: list[Placed]) -> Iterator[Piece]:
        """Yield a drop for each stretch of the text that is in no clip."""
        count = len(self._book)
        is_covered = np.zeros(count, bool)
        for block in covered:
            is_covered[block.first : block.stop] = True
        edges = np.flatnonzero(np.diff(is_covered, prepend=True, append=True))
        for first, stop in edges.reshape(-1, 2).tolist():
            is_beyond = first == 0 or stop == count
            reason = "text_beyond_recording" if is_beyond else "unmatched_text"
            detail = self._quote_text(Placed(first, stop, 0, 0))
            yield Piece(f"@words{first + 1}-{stop}", Drop(reason, detail))

    def _why_nothing_agrees(self) -> str:
        if self._misreadings:
            return self._describe(self._misreadings[0][1])
        if not self._heard.letters:
            return "the model hears no words in it"
        return f"it sounds like {self._quote_heard(0, len(self._heard.letters))}"

    def _describe(self, difference: Difference) -> str:
        first, stop, low, high = difference.block
        written = shorten(self._book.text(first, stop), _QUOTED, placeholder=" ...")
        return f'"{written}" sounds like {self._quote_heard(low, high)}'

    def _quote_heard(self, low: int, high: int) -> str:
        more = " ..." if high - low > _QUOTED else ""
        return f'"{self._heard.words(low, min(high, low + _QUOTED))}{more}"'

    def _quote_text(self, block: Placed) -> str:
        """Return the lines of some words, with the first and the last few of them."""
        book, first, stop = self._book, block.first, block.stop
        top, bottom = book.line_of(first), book.line_of(stop - 1)
        lines = f"line {top}" if top == bottom else f"lines {top}-{bottom}"
        if stop - first <= 12:
            return f'{lines}, "{book.text(first, stop)}"'
        return f'{lines}, "{book.text(first, first + 5)} ... {book.text(stop - 5, stop)}"'

    def _in_file(self, frame: int) -> float:
        return round(self._origin + seconds(frame), 3)

    def _piece(self, start: int, stop: int, fields: dict[str, Any] | Drop) -> Piece:
        first, last = self._in_file(start), self._in_file(stop)
        cut = replace(self._recording, offset=first, duration=round(last - first, 3))
        return Piece(f"@{first:.3f}-{last:.3f}", fields, recording=cut)
