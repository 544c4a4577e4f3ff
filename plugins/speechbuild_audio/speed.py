from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from speechbuild import Audio, Piece, Step
from speechbuild_audio.level import within_full_scale


class Speed(Step):
    """A copy for each factor, resampled so that its tempo and its pitch both change."""

    name = "speed"
    version = 2
    reads = ("audio",)
    optional_reads = ("gain",)
    writes = ("audio", "gain", "speed_factor")
    makes_pieces = True

    #: The copy at 1 keeps the id. Another's ends in its factor, as in `-sp0.9`.
    factors: tuple[Annotated[float, Field(ge=0.25, le=4)], ...] = (0.9, 1, 1.1)

    @field_validator("factors")
    @classmethod
    def _differ(cls, factors: tuple[float, ...]) -> tuple[float, ...]:
        if not factors or len(set(factors)) < len(factors):
            raise ValueError("should have at least one factor, and none twice")
        return tuple(sorted(factors))

    def process(self, audio: Audio, gain: Any) -> list[Piece]:
        """Return a piece for each factor."""
        pieces = []
        for factor in self.factors:
            changed, own_gain = within_full_scale(_played_at(audio, factor).samples)
            fields = {
                "audio": Audio(changed, audio.sample_rate, speed=factor),
                "gain": own_gain * (gain if isinstance(gain, float) else 1),
                "speed_factor": factor,
            }
            pieces.append(Piece("" if factor == 1 else f"-sp{factor}", fields))
        return pieces


def _played_at(audio: Audio, factor: float) -> Audio:
    if factor == 1:
        return audio
    import soxr

    samples = soxr.resample(audio.samples, factor, 1, quality="HQ")
    return Audio(samples if len(samples) else np.zeros(1, np.float32), audio.sample_rate)
