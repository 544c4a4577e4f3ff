"""The augmentation `noise`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from speechbuild import Augmentation, DatasetReader
from speechbuild_augment.levels import (
    DecibelRange,
    Samples,
    level_of,
    mean_of,
    within_full_scale,
)
from speechbuild_augment.sounds import Place, open_sounds

if TYPE_CHECKING:
    from numpy.random import Generator

#: One step of 16-bit audio. A stretch at or below this level has only dither to turn up.
_SILENCE = 1 / 32768


class Noise(Augmentation):
    """In `augment`: add a stretch of a random recording, at a random signal-to-noise ratio."""

    name = "noise"
    reads = ("audio", "sample_rate", "key")
    writes = ("audio",)

    #: A folder of recordings, one recording, or a dataset, of which only train clips are taken.
    path: Place
    #: The lowest and the highest signal-to-noise ratio in dB, or one number.
    snr_db: DecibelRange = (10, 20)
    #: The share of the clips that get noise.
    probability: float = Field(0.5, ge=0, le=1)

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        self._sounds = open_sounds(self.path, self.name)
        # A folder with nothing but silence fails now, and not in a worker.
        rate = dataset.read(0, ())["sample_rate"]
        self._draw_noise(rate, rate, None, np.random.default_rng(0))

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        audio = sample["audio"]
        noise, level = self._draw_noise(len(audio), sample["sample_rate"], sample["key"], random)
        wanted_level = level_of(audio) / 10 ** (random.uniform(*self.snr_db) / 20)
        noise *= wanted_level / level
        noise += audio
        return {"audio": within_full_scale(noise)}

    def _draw_noise(
        self, length: int, rate: int, own_key: str | None, random: "Generator"
    ) -> tuple[Samples, float]:
        """Return `length` samples of noise without a DC offset, and their level."""
        seconds = length / rate
        for sound in self._sounds.draw(random):
            # A dataset can be its own babble, but a clip is never its own noise.
            if sound.key and sound.key == own_key:
                continue
            start = random.uniform(0, max(0, sound.duration - seconds))
            samples = self._sounds.read(sound, start, seconds, rate, random)
            if samples is None:
                continue
            if len(samples) < length:
                from_anywhere = np.roll(samples, random.integers(len(samples)))
                samples = np.resize(from_anywhere, length)
            noise = samples[:length]
            level = level_of(noise)
            if level > _SILENCE:
                noise -= mean_of(noise)
                return noise, level
        raise ValueError(f"noise: {self._sounds.place} has only silence, damage or the clip itself")
