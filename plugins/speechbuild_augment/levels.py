"""Ranges of decibels, and the level of samples."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

Samples = NDArray[np.float32]


def _as_pair(value: Any) -> Any:
    if isinstance(value, int | float | np.number):
        return value, value
    return value


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the lower number should come first")
    return pair


Decibels = Annotated[float, Field(ge=-200, le=200)]
#: The lowest and the highest value to draw. One number stands for both.
DecibelRange = Annotated[
    tuple[Decibels, Decibels],
    BeforeValidator(_as_pair),
    AfterValidator(_ascending),
    WithJsonSchema({"anyOf": [{"type": "number"}, {"type": "array", "items": {"type": "number"}}]}),
]


def mean_of(samples: Samples) -> float:
    """Return the DC offset of the samples."""
    # `einsum` is faster than `mean`. Unlike `dot`, it rounds alike with any number of threads.
    return float(np.einsum("i->", samples)) / len(samples)


def level_of(samples: Samples) -> float:
    """Return the root mean square of the samples without their DC offset, which is no sound."""
    power = float(np.einsum("i,i->", samples, samples)) / len(samples)
    offset_power = mean_of(samples) ** 2
    # The difference would be mostly rounding.
    if offset_power > power / 2:
        return float(samples.std(dtype=np.float64))
    return math.sqrt(power - offset_power)


def within_full_scale(samples: Samples) -> Samples:
    """Return the samples, turned down as a whole if any would clip."""
    peak = max(samples.max(), -samples.min())
    if peak > 1:
        return np.asarray(samples / peak)
    return samples
