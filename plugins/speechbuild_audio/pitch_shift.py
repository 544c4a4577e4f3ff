import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from speechbuild import Array, Audio, Step, compiling_librosa
from speechbuild_audio.level import within_full_scale


class PitchShift(Step):
    """Add a copy of the audio, of the same length, at a random pitch above or below it."""

    name = "pitch_shift"
    version = 1
    reads = ("audio", "seed")
    writes = (Array("audio_shifted"), "pitch_shift")
    libraries = ("librosa", "numpy", "scipy")

    #: The smallest shift, up or down.
    min_semitones: float = Field(1, ge=0, le=24)
    #: The largest shift, up or down. Shifts are uniform between the two bounds.
    max_semitones: float = Field(4, gt=0, le=24)

    @model_validator(mode="after")
    def _leave_a_range(self) -> Self:
        if self.min_semitones > self.max_semitones:
            raise ValueError("min_semitones is above max_semitones")
        return self

    def setup(self, device: str) -> None:
        """Compile librosa's kernels, or load them from numba's cache."""
        with compiling_librosa():
            _shifted(np.zeros(4096, np.float32), 22050, 1)

    def process(self, audio: Audio, seed: int) -> dict[str, Any]:
        """Return the shifted copy, and its shift in semitones."""
        random = np.random.default_rng(seed)
        size = random.uniform(self.min_semitones, self.max_semitones)
        semitones = float(size * random.choice((-1, 1)))
        samples, _ = within_full_scale(_shifted(audio.samples, audio.sample_rate, semitones))
        return {"audio_shifted": Audio(samples, audio.sample_rate), "pitch_shift": semitones}


def _shifted(samples: NDArray[np.float32], rate: int, semitones: float) -> NDArray[np.float32]:
    from librosa.effects import pitch_shift

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "n_fft=.* is too large")
        return pitch_shift(samples, sr=rate, n_steps=semitones)
