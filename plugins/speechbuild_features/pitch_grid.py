"""The periods, pitch bins and pitch jumps that pYIN considers, and the settings it cannot serve."""

import math
from dataclasses import dataclass

C2 = 440 * 2 ** (-33 / 12)
C7 = 440 * 2 ** (27 / 12)
BINS_PER_SEMITONE = 10
_MAX_OCTAVES_PER_SECOND = 35.92


@dataclass(frozen=True)
class PitchGrid:
    sample_rate: int
    frame_length: int
    hop_length: int
    fmin: float = C2
    fmax: float = C7

    def __post_init__(self) -> None:
        rate = self.sample_rate
        if self.fmax > rate / 2:
            raise ValueError(f"pitch_fmax ({self.fmax:g}) is above half of {rate} Hz. Lower it.")
        if self.fmin >= self.fmax or self.bins < 2:
            raise ValueError("pitch_fmin should be below pitch_fmax")
        if rate / self.fmin >= self.frame_length - 1:
            raise ValueError(
                f"one period of pitch_fmin ({self.fmin:g} Hz) does not fit in a window of "
                f"{self.frame_length} samples at {rate} Hz. Raise pitch_fmin, or raise the "
                f"window to {math.floor(rate / self.fmin) + 2} samples or more."
            )
        if 2 * self.reach + 1 > self.bins:
            raise ValueError(
                f"in a hop of {self.hop_length} samples at {rate} Hz, pitch may move further than "
                "from pitch_fmin to pitch_fmax. Lower hop_length, or widen that range."
            )

    @property
    def min_period(self) -> int:
        """The period of `fmax` in samples, rounded down."""
        return math.floor(self.sample_rate / self.fmax)

    @property
    def max_period(self) -> int:
        """The period of `fmin` in samples, rounded up."""
        return math.ceil(self.sample_rate / self.fmin)

    @property
    def bins(self) -> int:
        """The number of pitch bins from `fmin` to `fmax`."""
        return math.floor(12 * BINS_PER_SEMITONE * math.log2(self.fmax / self.fmin)) + 1

    @property
    def reach(self) -> int:
        """How many bins pitch may move, up or down, in one hop."""
        semitones = round(_MAX_OCTAVES_PER_SECOND * 12 * self.hop_length / self.sample_rate)
        return semitones * BINS_PER_SEMITONE // 2
