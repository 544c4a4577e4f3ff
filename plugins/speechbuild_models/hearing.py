"""The costly half of `check_text`. It never sees the text, so a correction does not rerun it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from speechbuild import Audio
from speechbuild_models.whisper.backend import SAMPLE_RATE, WINDOW_SECONDS
from speechbuild_models.whisper.recogniser import Clip, Hypothesis
from speechbuild_models.whisper.step import UnsupportedLanguage, WhisperStep

# A long clip is cut in the quietest stretch of this many seconds, near the end of a window.
_PAUSE_SECONDS = 0.2


class Hear(WhisperStep):
    """Transcribe every clip, and drop none."""

    name = "hear"
    version = 2
    reads = ("audio",)
    writes = ("_hearing",)
    # On a GPU, where a probability may round the other way.
    batch_tolerance = 0.011

    def process_batch(
        self, audio: list[Audio], lang: list[Any] | None = None
    ) -> Iterator[dict[str, Any]]:
        """Yield what Whisper hears and in which language. Both are None if it lacks the row's."""
        clips: dict[int, list[Clip]] = {}
        for row, own in enumerate(audio):
            with suppress(UnsupportedLanguage):
                code = self._code_for(lang[row] if lang else None)
                windows = _windows(own.resampled(SAMPLE_RATE), WINDOW_SECONDS)
                # Whisper makes up words for silence.
                clips[row] = [Clip(each.samples, code) for each in windows if each.samples.any()]
        firsts = self._whisper.transcribe([own[0] for own in clips.values() if own])
        for row in range(len(audio)):
            if row not in clips:
                yield {"_hearing": {"text": None, "language": None}}
            elif not clips[row]:
                yield {"_hearing": _joined([], self._code_for(lang[row] if lang else None))}
            else:
                first = next(firsts)
                later = [Clip(each.samples, first.language) for each in clips[row][1:]]
                heard = [first, *self._whisper.transcribe(later)]
                yield {"_hearing": _joined(heard, first.language)}


def _joined(heard: list[Hypothesis], language: str | None) -> dict[str, Any]:
    """Return the hearing of a clip, given that of each of its parts."""
    return {
        "text": " ".join(each.text for each in heard),
        "language": language,
        "language_probability": round(heard[0].language_probability, 2) if heard else 1,
        "confidence": round(min((each.confidence for each in heard), default=1), 2),
        "is_finished": all(each.is_finished for each in heard),
    }


def _windows(audio: Audio, max_seconds: float) -> Iterator[Audio]:
    """Yield a clip in parts that Whisper can take whole."""
    samples, rate = audio.samples, audio.sample_rate
    most, pause = int(max_seconds * rate), int(_PAUSE_SECONDS * rate)
    while len(samples) > most:
        # A last part with next to nothing in it would have words made up for it.
        latest = min(most, len(samples) - most // 6)
        earliest = latest - most // 3
        energy = np.cumsum(np.square(samples[earliest:latest], dtype=np.float64))
        cut = earliest + 1 + int(np.argmin(energy[pause:] - energy[:-pause])) + pause // 2
        yield Audio(samples[:cut], rate)
        samples = samples[cut:]
    yield Audio(samples, rate)
