"""Hears letters with Whisper, whose rough word times are fitted to the recording's pauses."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from speechbuild_models.segmenting.heard import (
    FRAMES_PER_SECOND,
    PAUSE,
    Heard,
    levels_of,
    spikes_of,
)
from speechbuild_models.segmenting.letters import letters_of
from speechbuild_models.segmenting.listening import Samples, Window
from speechbuild_models.whisper.backend import SAMPLE_RATE
from speechbuild_models.whisper.recogniser import Clip, Whisper
from speechbuild_models.whisper.voice_activity import FRAME_SECONDS, Silero
from speechbuild_models.whisper.words import Word, timed_words

_HOP = SAMPLE_RATE // FRAMES_PER_SECOND
# Frames. A window ends at its quietest place between these lengths.
_SHORTEST, _LONGEST = 15 * FRAMES_PER_SECOND, 28 * FRAMES_PER_SECOND
# A pause is at least this far under the window's loud frames, or else Silero hears no speech in it.
_PAUSE_DB = 30
# A pause goes to the nearest gap between words. One with punctuation counts as so much nearer.
_PUNCTUATION_PULL = 15
# Whisper can pass over speech. That leaves a stretch without words, or a word that is too long.
_LEAST_UNWRITTEN, _LONGEST_WORD = 15, 2 * FRAMES_PER_SECOND
_UNWRITTEN = "unwritten"

Symbol = tuple[str, int, int]
Result = tuple[NDArray[np.int32], NDArray[np.uint8]]


class WhisperListener:
    """Gives the letters of Whisper's transcript. They have no rivals."""

    sample_rate = SAMPLE_RATE

    def __init__(self, whisper: Whisper) -> None:
        self._whisper, self._silero = whisper, Silero()

    def windows(self, parts: Iterable[Samples]) -> Iterator[Window]:
        """Yield windows that end in pauses, and do not overlap."""
        held = np.empty(0, np.float32)
        for part in parts:
            held = np.concatenate([held, part])
            while len(held) > (_LONGEST + FRAMES_PER_SECOND) * _HOP:
                levels = levels_of(held[_SHORTEST * _HOP : _LONGEST * _HOP], SAMPLE_RATE)
                quietest = int(np.convolve(levels, np.ones(2 * PAUSE), "valid").argmin())
                end = (_SHORTEST + quietest + PAUSE) * _HOP
                yield Window(held[:end], slice(None))
                held = held[end:]
        yield Window(np.pad(held, (0, max(0, _HOP - len(held)))), slice(None))

    def hear(self, windows: list[Window]) -> Iterator[Result]:
        """Yield the spikes and the levels of each window."""
        clips = [Clip(window.samples, window.language) for window in windows]
        for clip, hypothesis in zip(
            clips, self._whisper.transcribe(clips, timed=True), strict=True
        ):
            levels = levels_of(clip.samples, SAMPLE_RATE)
            is_voice = self._silero.listen(clip.samples, until_sure=False).is_speech
            words = timed_words(hypothesis, len(clip.samples) / SAMPLE_RATE, is_voice)
            middles = (np.arange(len(levels)) + 0.5) / FRAMES_PER_SECOND
            is_loud = levels > np.percentile(levels, 95) - _PAUSE_DB
            stretches = stretches_of(is_loud, is_voice[(middles / FRAME_SECONDS).astype(int)])
            yield spikes_of(fitted(words, stretches)), levels

    def join(self, results: list[Result]) -> Heard:
        """Return the windows' results one after another."""
        start = 0
        for spikes, levels in results:
            spikes[:, 1:3] += start
            start += len(levels)
        all_spikes, all_levels = (np.concatenate(each) for each in zip(*results, strict=True))
        return Heard(
            all_spikes, all_levels, np.empty((0, 1), np.uint16), np.empty((0, 1), np.uint8)
        )


def stretches_of(is_loud: NDArray[np.bool_], is_voice: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Return the frames of each stretch of speech between pauses."""
    # Silero is late to notice speech.
    is_near_voice = np.convolve(is_voice, np.ones(7))[3:-3] > 0
    edges = np.flatnonzero(np.diff(is_loud & is_near_voice, prepend=False, append=False))
    stretches: list[tuple[int, int]] = []
    for start, stop in edges.reshape(-1, 2).tolist():
        if stretches and start - stretches[-1][1] < PAUSE:
            start = stretches.pop()[0]
        stretches.append((start, stop))
    return stretches


def fitted(words: list[Word], stretches: list[tuple[int, int]]) -> Iterator[Symbol]:
    """Yield the words as symbols, so that each stretch of speech is filled by whole words."""
    if not stretches:
        return
    times = np.array([word[1:] for word in words]).reshape(-1, 2) * FRAMES_PER_SECOND
    gap_starts, gap_stops = np.append(0, times[:, 1]), np.append(times[:, 0], np.inf)
    pulls = [0, *(0 if word.text[-1].isalnum() else _PUNCTUATION_PULL for word in words)]
    bounds = [0]
    for (_, start), (stop, _) in pairwise(stretches):
        distances = np.maximum(gap_starts, start) - np.minimum(gap_stops, stop)
        # Of the gaps that overlap the pause, the one with the most of it is the nearest.
        distances[distances < 0] /= stop - start
        bounds.append(max(bounds[-1], int((distances - pulls).argmin())))
    for (start, stop), (first, last) in zip(
        stretches, pairwise([*bounds, len(words)]), strict=True
    ):
        if first == last:
            if stop - start >= _LEAST_UNWRITTEN:
                yield from _spelt(_UNWRITTEN, start, stop)
            continue
        edges = [start, *times[first + 1 : last, 0].clip(start, stop).round().astype(int), stop]
        for word, (begins, ends) in zip(words[first:last], pairwise(edges), strict=True):
            is_suspect = ends - begins > _LONGEST_WORD and not any(map(str.isdecimal, word.text))
            yield from _spelt(
                f"{word.text} {_UNWRITTEN}" if is_suspect else word.text, begins, ends
            )


def _spelt(text: str, start: int, stop: int) -> Iterator[Symbol]:
    """Yield a space, and then the letters of a text, which share its frames."""
    yield " ", start, start
    letters = " ".join(map(letters_of, text.replace("-", " ").split()))
    edges = np.linspace(start, stop, len(letters) + 1).astype(int).tolist()
    for letter, (begins, ends) in zip(letters, pairwise(edges), strict=True):
        yield letter, begins, ends
