"""Finds clipping by its shape, so that the level at which it happened does not matter.

Clipped samples are equal until the rate changes or a lossy codec rounds them. After that they still
crowd around one level, whereas speech spends ever less time at higher levels.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from speechbuild import Audio

Samples = NDArray[np.float32]

# A round peak spends at most 2.41 times as long at its top value as at the next.
_LEAST_EQUAL_RATIO, _LEAST_EQUAL = 3, 4
# Under this level, 16 bits have too few values to show a shape.
_LEAST_PEAK = 2.0**-9
# A sample is on a plateau if a neighbour is within this share of it.
_PLATEAU_SLOPE = 0.06
# Levels are counted in steps of 0.5%, down from the peak. Ringing can double the peak.
_STEP, _LEVELS = 0.005, 180
# The widths, in steps, that a crowd may have, and that of the levels under it that it must exceed.
_WIDTHS, _STEPS_BELOW = np.array([[1], [2], [4], [8], [16]]), 50
# In standard deviations. One polarity alone crowds by chance more often.
_LEAST_CROWDING, _LEAST_ONE_SIDED_CROWDING = 4.5, 14


def measure_clipping(audio: Audio) -> float:
    """Return the share of samples that are clipped, at any level and in either polarity."""
    samples = audio.samples - _median(audio.samples[::7])
    sides = (samples, -samples)
    count = sum(map(_count_equal_to_peak, sides))
    if count:
        return count / len(samples)
    level = _find_ceiling(np.abs(samples), _LEAST_CROWDING)
    if level:
        return _count_at_ceiling(sides, level) / len(samples)
    for side in sides:
        level = _find_ceiling(side, _LEAST_ONE_SIDED_CROWDING)
        if level:
            count += _count_at_ceiling([side], level)
    return count / len(samples)


def _median(samples: Samples) -> np.float32:
    middle: np.float32 = np.partition(samples, len(samples) // 2)[len(samples) // 2]
    return middle


def _most_repeats(samples: Samples) -> int:
    return int(np.unique(samples, return_counts=True)[1].max(initial=0))


def _count_equal_to_peak(heights: Samples) -> int:
    """Return how many samples equal the highest, or 0 if lower values are about as common."""
    peak = heights.max()
    count = np.count_nonzero(heights == peak)
    if peak < _LEAST_PEAK or count < _LEAST_EQUAL:
        return 0
    repeats = _most_repeats(heights[(heights >= peak / 2) & (heights < peak)])
    if count <= _LEAST_EQUAL_RATIO * repeats:
        return 0
    return int(count)


def _count_at_ceiling(sides: Sequence[Samples], level: float) -> int:
    """Return how many samples reach a level, but for those of a polarity that passes it freely."""
    reaching = np.array([np.count_nonzero(side > 0.98 * level) for side in sides])
    passing = np.array([np.count_nonzero(side > 1.03 * level) for side in sides])
    held = 1 - passing / np.maximum(reaching, 1)
    return int(reaching[held >= held.max() / 2].sum())


def _find_ceiling(heights: Samples, least_crowding: float) -> float | None:
    """Return the level at which plateaus crowd most, if they do so beyond chance."""
    peak = float(heights.max())
    if peak < _LEAST_PEAK:
        return None
    steps = _LEVELS + _WIDTHS.max() + _STEPS_BELOW
    at = 1 + np.flatnonzero(heights[1:-1] > peak * np.exp(-_STEP * steps))
    high = heights[at]
    slopes = np.minimum(np.abs(high - heights[at - 1]), np.abs(high - heights[at + 1]))
    depths = np.log(peak / high[slopes < _PLATEAU_SLOPE * high]) / _STEP
    above = np.bincount(depths.astype(int) + 1, minlength=steps + 1).cumsum()
    tops = np.arange(_LEVELS)
    bottoms = tops + _WIDTHS
    found = above[bottoms] - above[tops]
    expected = (above[bottoms + _STEPS_BELOW] - above[bottoms]) * _WIDTHS / _STEPS_BELOW
    # The square root of a count has a standard deviation of 1/2.
    crowding = 2 * (np.sqrt(found) - np.sqrt(expected + 0.5))
    # A level that is often exceeded is no ceiling.
    crowding[above[tops] > found] = 0
    row, top = np.unravel_index(crowding.argmax(), crowding.shape)
    if crowding[row, top] < least_crowding:
        return None
    depth = np.median(depths[(depths >= top) & (depths < bottoms[row, top])])
    level = float(peak * np.exp(-_STEP * depth))
    # Coarse audio, such as that of 8 bits, crowds at every one of its few values.
    repeats = _most_repeats(high[(high > level / 2) & (high < 0.95 * level)])
    if found[row, top] < _LEAST_EQUAL_RATIO * repeats or _is_steady_tone(heights, level):
        return None
    return level


def _is_steady_tone(heights: Samples, level: float) -> bool:
    """Tell whether nearly all waves reach the level, and have round tops."""
    at = np.flatnonzero(heights > 0.7 * level)
    waves = np.cumsum(np.diff(at, prepend=at[0]) > 1)
    lengths, tops = np.bincount(waves), np.bincount(waves, heights[at] > 0.95 * level)
    reaching = lengths[tops > 0].sum()
    # A sine spends 40% of its time over 0.7 of its peak over 0.95 too.
    return bool(reaching > 0.85 * len(at) and tops.sum() < 0.55 * reaching)
