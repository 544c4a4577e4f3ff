import math
from typing import Annotated, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from speechbuild import Audio, Drop, Step, find_offset, without_offset

# Levels below -100 dB count as -100 dB, as in librosa.
_POWER_FLOOR = 1e-10
# Ordinary recordings have offsets of up to -47 dBFS, and keep librosa's cut.
_ORDINARY_OFFSET = 0.0045


class Trim(Step):
    """Cut leading and trailing silence, where `librosa.effects.trim` would."""

    name = "trim"
    version = 3
    reads = ("audio",)
    writes = ("audio",)

    #: A frame this many dB below `ref` is silent.
    top_db: float = Field(60, gt=0)
    #: The loudest frame, or an RMS amplitude where full scale is 1.
    ref: Literal["peak"] | Annotated[float, Field(gt=0)] = "peak"
    #: Samples in a frame whose level is measured.
    frame_length: int = Field(2048, ge=2)
    #: Samples from one frame to the next.
    hop_length: int = Field(512, ge=1)
    #: Seconds of the silence to keep at each end.
    margin: float = Field(0, ge=0, allow_inf_nan=False)

    def process(self, audio: Audio) -> dict[str, Audio]:
        """Return the audio from its first loud frame to its last. Drop a silent clip."""
        if not audio.samples.any():
            raise Drop("silent", "every sample is zero")
        power = self._frame_power(audio.samples)
        # An offset that is loud by itself would leave no frame silent.
        offset = find_offset(audio, self._reference(power) ** 0.5 * 10 ** (-self.top_db / 20))
        if offset:
            centred = without_offset(audio, offset)
            if not centred.any():
                raise Drop("silent", "every sample is the same")
            if abs(offset) > _ORDINARY_OFFSET:
                power = self._frame_power(centred)
        loud = np.flatnonzero(10 * np.log10(power / self._reference(power)) > -self.top_db)
        if not len(loud):
            raise Drop("silent", f"no frame is within {self.top_db:g} dB of {self.ref}")
        margin = round(self.margin * audio.sample_rate)
        start = max(0, loud[0] * self.hop_length - margin)
        stop = (loud[-1] + 1) * self.hop_length + margin
        rate = audio.sample_rate
        return {"audio": Audio(audio.samples[start:stop], rate, start=start / rate)}

    def _reference(self, power: NDArray[np.float64]) -> float:
        if self.ref == "peak":
            return float(power.max())
        return max(self.ref**2, _POWER_FLOOR)

    def _frame_power(self, samples: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return each frame's mean square, from the blocks that overlapping frames share."""
        size, lead = math.gcd(self.frame_length, self.hop_length), self.frame_length // 2
        padded = np.zeros(len(samples) + 2 * lead)
        padded[lead:-lead] = samples
        blocks = padded[: len(padded) // size * size].reshape(-1, size)
        sums = np.einsum("ij,ij->i", blocks, blocks)
        frames = sliding_window_view(sums, self.frame_length // size)[:: self.hop_length // size]
        power: NDArray[np.float64] = frames.sum(axis=1) / self.frame_length
        return np.maximum(power, _POWER_FLOOR)
