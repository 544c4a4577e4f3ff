"""The costly half of `check_text`. It never sees the text, so a correction does not rerun it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from speechbuild import Audio
from speechbuild_models.whisper_step import UnsupportedLanguage, WhisperStep

# A long clip is cut in the quietest stretch of this many seconds, near the end of a window.
_PAUSE_SECONDS = 0.2


class Hear(WhisperStep):
    """Transcribe every clip, and drop none."""

    name = "hear"
    version = 1
    reads = ("audio",)
    writes = ("_hearing",)

    def process(self, audio: Audio, lang: Any = None) -> dict[str, Any]:
        """Return what Whisper hears and in which language. Both are None if it lacks the row's."""
        try:
            code = self._code_for(lang)
        except UnsupportedLanguage:
            return {"_hearing": {"text": None, "language": None}}
        heard = []
        for window in _windows(audio, self._whisper.max_seconds):
            # Whisper makes up words for silence.
            if window.samples.any():
                heard.append(self._whisper.transcribe(window, code))
                code = heard[-1].language
        hearing = {
            "text": " ".join(each.text for each in heard),
            "language": code,
            "language_probability": round(heard[0].language_probability, 2) if heard else 1,
            "confidence": round(min((each.confidence for each in heard), default=1), 2),
            "is_finished": all(each.is_finished for each in heard),
        }
        return {"_hearing": hearing}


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
