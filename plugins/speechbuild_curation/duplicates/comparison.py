"""Compares two spectrograms at a known offset."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild_curation.duplicates.fingerprint import (
    FRAMES_PER_SECOND,
    JITTER,
    STEPS_PER_DB,
    Levels,
)

#: What lies further than this under the loudest cell is left to the codec.
_RANGE_DB = 35
#: The largest mean difference of a copy, in dB, by the seconds of sound in the overlap. A word is
#: easier to say twice alike than a sentence is.
_SECONDS, _MAX_ERRORS = (0, 0.8), (1.1, 2.2)
#: The largest mean difference of a copy in any stretch.
_MAX_LOCAL_ERROR = 4.0
#: A wrong offset of a few frames cannot cause a mean difference of so many dB.
_HOPELESS_ERROR = 5.0
#: A frame has sound if it is within this many dB of the clip's loudest.
_SOUND_DB = 25
_STRETCH_FRAMES = 20
#: Counted as equal in every stretch, so that a few cells in a pause decide nothing.
_PRIOR_CELLS = 40


class Overlap(NamedTuple):
    """How two clips compare where both have audio."""

    #: The mean difference of level in dB, and that of the worst stretch.
    error: float
    local_error: float
    #: The seconds of sound in the overlap.
    seconds: float
    #: The share of each clip's sound that lies in the overlap.
    own_share: float
    other_share: float

    @property
    def agrees(self) -> bool:
        """Whether the overlap is the same recording throughout."""
        max_error = float(np.interp(self.seconds, _SECONDS, _MAX_ERRORS))
        return self.error <= max_error and self.local_error <= _MAX_LOCAL_ERROR

    @property
    def contradicts(self) -> bool:
        """Whether some stretch differs by more than damage to both clips could explain."""
        return self.local_error > 1.5 * _MAX_LOCAL_ERROR


def compare(own: Levels, other: Levels, offset: int) -> Overlap | None:
    """Return how the clips compare if `own` starts at about frame `offset` of `other`.

    Returns None if they then do not overlap.
    """
    best = _compare_at(own, other, offset)
    if best is None or best.agrees or best.error > _HOPELESS_ERROR:
        return best
    for direction in (-1, 1):
        for distance in range(1, JITTER + 1):
            moved = _compare_at(own, other, offset + direction * distance)
            if moved is None or moved.error >= best.error:
                break
            best = moved
    return best


def _compare_at(own: Levels, other: Levels, offset: int) -> Overlap | None:
    start, end = max(0, -offset), min(len(own), len(other) - offset)
    if end <= start:
        return None
    own_part, other_part = slice(start, end), slice(start + offset, end + offset)
    own_sound, other_sound = _has_sound(own), _has_sound(other)
    own_frames, other_frames = own_sound[own_part].sum(), other_sound[other_part].sum()
    return Overlap(
        *_errors(own[own_part], other[other_part]),
        seconds=min(own_frames, other_frames) / FRAMES_PER_SECOND,
        own_share=own_frames / own_sound.sum(),
        other_share=other_frames / other_sound.sum(),
    )


def _errors(own: Levels, other: Levels) -> tuple[float, float]:
    first, second = (each.astype(np.float32) / STEPS_PER_DB for each in (own, other))
    # Each band has its own gain, which allows for a filter.
    loud = (first > first.max() - _RANGE_DB) & (second > second.max() - _RANGE_DB)
    difference = (first - second) * loud
    gain = difference.sum() / max(loud.sum(), 1)
    second += (difference.sum(axis=0) + gain) / (loud.sum(axis=0) + 1)
    floor = min(first.max(), second.max()) - _RANGE_DB
    errors = np.abs(np.maximum(first, floor) - np.maximum(second, floor)).sum(axis=1)
    cells = (np.maximum(first, second) > floor).sum(axis=1)
    stretch = np.ones(_STRETCH_FRAMES)
    local = np.convolve(errors, stretch) / (np.convolve(cells, stretch) + _PRIOR_CELLS)
    return float(errors.sum() / cells.sum()), float(local.max())


def _has_sound(levels: Levels) -> NDArray[np.bool_]:
    loudest = levels.max(axis=1)
    return np.asarray(loudest > int(loudest.max()) - _SOUND_DB * STEPS_PER_DB)
