"""Turns the times of Whisper's tokens into those of words."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild import Language
from speechbuild_models.error_rates import has_unspaced_script
from speechbuild_models.whisper.recogniser import Hypothesis
from speechbuild_models.whisper.voice_activity import FRAME_SECONDS


class Word(NamedTuple):
    """A word with its punctuation, and its seconds in the clip."""

    text: str
    start: float
    end: float


def timed_words(
    hypothesis: Hypothesis, seconds: float, is_speech: NDArray[np.bool_] | None = None
) -> list[Word]:
    """Return the words in order, within a clip of this length.

    Given Silero's verdict on each frame, the words leave out the pauses.
    """
    starts, ends = _character_times(hypothesis)
    words, previous_end = [], 0.0
    for first, last in word_spans(hypothesis.text):
        start, end = starts[first], ends[last - 1]
        if is_speech is not None:
            start, end = _without_pauses(start, end, is_speech)
        start = max(_rounded(start, seconds), previous_end)
        previous_end = max(_rounded(end, seconds), start)
        words.append(Word(hypothesis.text[first:last], start, previous_end))
    return words


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the places of the words: between spaces, or by a dictionary in scripts without any."""
    for run in re.finditer(r"\S+", text):
        segments = Language.segments(run[0]) if has_unspaced_script(run[0]) else [run[0]]
        starts, at = [], run.start()
        for segment in segments:
            if any(map(str.isalnum, segment)):
                starts.append(at)
            at += len(segment)
        if starts:
            yield from zip([run.start(), *starts[1:]], [*starts[1:], run.end()], strict=True)


def _character_times(hypothesis: Hypothesis) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return when each character begins and ends. A token's time is shared among its characters."""
    count = len(hypothesis.text)
    starts, ends = np.full(count, np.inf), np.zeros(count)
    for token in hypothesis.tokens:
        first, last = max(token.first, 0), min(token.last, count)
        # Most tokens begin with a space, which takes no time.
        own = [at for at in range(first, last) if not hypothesis.text[at].isspace()]
        edges = np.linspace(token.start, token.end, len(own) + 1)
        starts[own] = np.minimum(starts[own], edges[:-1])
        ends[own] = edges[1:]
    return starts, ends


def _without_pauses(start: float, end: float, is_speech: NDArray[np.bool_]) -> tuple[float, float]:
    """Return the longest stretch of speech in a word's time, since Whisper gives it pauses too."""
    first = int(start / FRAME_SECONDS)
    within = is_speech[first : math.ceil(end / FRAME_SECONDS)]
    stretches = np.flatnonzero(np.diff(within, prepend=False, append=False)).reshape(-1, 2)
    if not len(stretches):
        return start, end
    begins, stops = (first + stretches[np.diff(stretches).argmax()]) * FRAME_SECONDS
    return max(start, begins), min(end, stops)


def _rounded(time: float, seconds: float) -> float:
    """Return a time in whole milliseconds that is not past the clip's end."""
    return min(round(float(time), 3), math.floor(seconds * 1000) / 1000)
