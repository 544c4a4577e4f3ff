"""The augmentation `reverb`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from speechbuild import Augmentation, DatasetReader
from speechbuild_augment.levels import Samples, level_of, within_full_scale
from speechbuild_augment.sounds import Place, open_sounds

if TYPE_CHECKING:
    from numpy.random import Generator

#: No room rings for longer.
_LONGEST_SECONDS = 15
#: A reflection can be stronger than the direct sound, which is the first to reach this share of it.
_DIRECT_SHARE = 0.5
#: The direct sound peaks within this time of its onset.
_ONSET_SECONDS = 0.001
#: A response has under this share of its energy in its second half, where steady noise has half.
_MOST_LATE_ENERGY = 0.1
#: Nor does it swell by this share of its energy from a tenth of a second to the next.
_MOST_RISE = 0.02


class Reverb(Augmentation):
    """In `augment`: convolve with a random impulse response, keeping length, level and timing."""

    name = "reverb"
    reads = ("audio", "sample_rate")
    writes = ("audio",)

    #: A folder of impulse responses, one response, or a dataset of them.
    path: Place
    #: The share of the clips that get reverberation.
    probability: float = Field(0.5, ge=0, le=1)

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        # Here, so that forked workers do not each import it in every epoch.
        import scipy.signal  # noqa: F401

        self._sounds = open_sounds(self.path, self.name)
        # A folder without a response fails now, and not in a worker.
        self._draw_response(
            dataset.read(0, ())["sample_rate"],
            np.random.default_rng(0),
        )

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        from scipy.signal import fftconvolve

        audio, rate = sample["audio"], sample["sample_rate"]
        response = self._draw_response(rate, random)
        direct = _find_direct_sound(response, rate)
        end = direct + len(audio)
        # The division also gives the direct sound the clip's own polarity.
        wet = fftconvolve(audio, response[:end] / response[direct])[direct:end]
        level = level_of(wet)
        if not level:
            return {}
        return {"audio": within_full_scale(wet * (level_of(audio) / level))}

    def _draw_response(self, rate: int, random: "Generator") -> Samples:
        for sound in self._sounds.draw(random):
            response = self._sounds.read(sound, 0, _LONGEST_SECONDS, rate, random)
            if response is None:
                continue
            if _is_response(response, rate):
                return response
            warnings.warn(
                f"reverb: skipping {sound.name}, which is silent or does not die away", stacklevel=1
            )
        raise ValueError(f"reverb: {self._sounds.place} has no impulse response")


def _find_direct_sound(response: Samples, rate: int) -> int:
    """Return the sample at which the sound that took the straight path peaks."""
    sizes = np.abs(response)
    onset = int(np.argmax(sizes >= _DIRECT_SHARE * sizes.max()))
    return onset + int(np.argmax(sizes[onset : onset + 1 + round(_ONSET_SECONDS * rate)]))


def _is_response(samples: Samples, rate: int) -> bool:
    """Tell a response from noise, which folders of responses often hold too, by its decay."""
    if not samples.any():
        return False
    energy = np.square(samples[_find_direct_sound(samples, rate) :])
    if len(energy) <= rate:
        return True
    shares = np.add.reduceat(energy, np.arange(0, len(energy), rate // 10)) / energy.sum()
    return bool(
        shares[len(shares) // 2 :].sum() < _MOST_LATE_ENERGY and np.diff(shares).max() < _MOST_RISE
    )
