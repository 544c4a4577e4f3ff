"""The augmentation `gain`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from speechbuild import Augmentation
from speechbuild_augment.levels import DecibelRange, within_full_scale

if TYPE_CHECKING:
    from numpy.random import Generator


class Gain(Augmentation):
    """In `augment`: make each clip louder or quieter, but never so loud that it clips."""

    name = "gain"
    reads = ("audio",)
    writes = ("audio",)

    #: The lowest and the highest gain in dB, or one number.
    db: DecibelRange = (-6, 6)

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        factor = 10 ** (random.uniform(*self.db) / 20)
        return {"audio": within_full_scale(sample["audio"] * factor)}
