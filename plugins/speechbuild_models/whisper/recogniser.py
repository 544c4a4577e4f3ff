"""Greedy decoding of clips by Whisper, on any back end."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speechbuild_models.files import read_json
from speechbuild_models.whisper.backend import (
    HOP_LENGTH,
    SAMPLE_RATE,
    WINDOW_SECONDS,
    Backend,
    Decoded,
    token_of,
)
from speechbuild_models.whisper.files import read_language_tokens

# The start, the language, the task, and the mark for no timestamps. Alignment adds the end.
_SPECIAL_TOKENS = 5
# No speech is this fast, in any script. A model that loops is stopped here.
_TOKENS_PER_SECOND, _SPARE_TOKENS = 30, 20
_N_FFT = 400
_ENCODER_HOP = 2 * HOP_LENGTH


class Clip(NamedTuple):
    """At most a window of audio at Whisper's rate, and its language's code or None to detect it."""

    samples: NDArray[np.float32]
    language: str | None


class TimedToken(NamedTuple):
    """A token's characters in the text, and its seconds in the clip."""

    first: int
    last: int
    start: float
    end: float


class Hypothesis(NamedTuple):
    """What Whisper makes of a clip."""

    text: str
    #: The geometric mean of its tokens' probabilities.
    confidence: float
    is_finished: bool
    #: Whisper's code for the language that was given or detected.
    language: str
    #: It is 1 for a language that was given.
    language_probability: float
    no_speech_probability: float = 0
    #: Empty unless times were asked for.
    tokens: Sequence[TimedToken] = ()


class Whisper:
    """The model in a folder, run by a back end."""

    def __init__(self, folder: Path, backend: Backend) -> None:
        self._backend, self._tokenizer = backend, backend.tokenizer
        self._languages = read_language_tokens(folder)
        self._codes = {token: code for code, token in self._languages.items()}
        positions = read_json(folder / "config.json").get("max_target_positions", 448)
        self._most_tokens = positions - _SPECIAL_TOKENS

    def transcribe(self, clips: Sequence[Clip], *, timed: bool = False) -> Iterator[Hypothesis]:
        """Yield each clip's hypothesis. With `timed`, it has the times of its tokens."""
        for first in range(0, len(clips), self._backend.batch_size):
            yield from self._transcribe(clips[first : first + self._backend.batch_size], timed)

    def _transcribe(self, clips: Sequence[Clip], timed: bool) -> Iterator[Hypothesis]:
        features = [log_mel(clip.samples, self._backend.mel_filters) for clip in clips]
        encoded = self._backend.encode(np.stack(features))
        languages = self._choose_languages(encoded, clips)
        prompts = [self._prompt(code) for code, _ in languages]
        limits = [self._limit(clip) for clip in clips]
        results = self._backend.decode(encoded, prompts, limits)
        hypotheses = list(map(self._hypothesis, results, limits, languages))
        if not timed:
            yield from hypotheses
            return
        texts = list(map(self._text_tokens, results))
        frames = [max(1, len(clip.samples) // _ENCODER_HOP) for clip in clips]
        starts = self._backend.align(encoded, prompts, texts, frames)
        for hypothesis, text, own in zip(hypotheses, texts, starts, strict=True):
            yield hypothesis._replace(tokens=self._timed_tokens(text, own))

    def _choose_languages(self, encoded: Any, clips: Sequence[Clip]) -> list[tuple[str, float]]:
        """Return each clip's given or else likeliest language, with its probability."""
        chosen = [(clip.language or "en", 1.0) for clip in clips]
        if self._languages and not all(clip.language for clip in clips):
            for at, (token, probability) in enumerate(self._backend.detect_languages(encoded)):
                if not clips[at].language:
                    chosen[at] = self._codes[token], probability
        return chosen

    def _prompt(self, code: str) -> list[int]:
        start, last = map(self._special, ("startoftranscript", "notimestamps"))
        if not self._languages:
            return [start, last]
        return [start, self._languages[code], self._special("transcribe"), last]

    def _limit(self, clip: Clip) -> int:
        seconds = len(clip.samples) / SAMPLE_RATE
        return int(min(round(seconds * _TOKENS_PER_SECOND) + _SPARE_TOKENS, self._most_tokens))

    def _hypothesis(self, result: Decoded, limit: int, language: tuple[str, float]) -> Hypothesis:
        is_finished = len(result.tokens) < limit
        confidence = math.exp(result.log_probability / (len(result.tokens) + is_finished))
        text = self._tokenizer.decode(self._text_tokens(result)).strip()
        return Hypothesis(text, confidence, is_finished, *language, result.no_speech_probability)

    def _text_tokens(self, result: Decoded) -> list[int]:
        """Return the tokens less any marks, such as timestamps, which Whisper may still give."""
        end = self._special("endoftext")
        return [token for token in result.tokens if token < end]

    def _timed_tokens(self, tokens: list[int], frames: list[int]) -> list[TimedToken]:
        """Return each token's place and time. Tokens that share a character each cover it."""
        decoded = self._tokenizer.decode(tokens)
        margin = len(decoded) - len(decoded.lstrip())
        seconds = [frame * _ENCODER_HOP / SAMPLE_RATE for frame in frames]
        timed, first = [], 0
        for at in range(len(tokens)):
            # A character that is not complete yet decodes as U+FFFD.
            so_far = self._tokenizer.decode(tokens[: at + 1])
            timed.append(TimedToken(first - margin, len(so_far) - margin, *seconds[at : at + 2]))
            first = len(so_far) - (not decoded.startswith(so_far))
        return timed

    def _special(self, name: str) -> int:
        return token_of(self._tokenizer, f"<|{name}|>")


def log_mel(samples: NDArray[np.float32], filters: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return Whisper's input for a clip padded to a window. The padding needs no transform."""
    window_samples = WINDOW_SECONDS * SAMPLE_RATE
    padded = np.pad(np.pad(samples, (0, _N_FFT))[:window_samples], _N_FFT // 2, "reflect")
    frames = sliding_window_view(padded, _N_FFT)[:window_samples:HOP_LENGTH]
    spectra = np.fft.rfft(frames * np.hanning(_N_FFT + 1)[:-1].astype(np.float32))
    levels = np.full((filters.shape[1], window_samples // HOP_LENGTH), -10, np.float32)
    levels[:, : len(frames)] = np.log10(np.maximum(np.abs(spectra) ** 2 @ filters, 1e-10)).T
    return np.asarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)
