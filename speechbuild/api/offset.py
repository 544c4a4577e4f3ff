"""A DC offset, which is no sound and yet raises every measure of level."""

import math

import numpy as np
from numpy.typing import NDArray

from speechbuild.audio import Audio

_BLOCK_SECONDS = 0.02
_QUIET_SHARE = 0.1
# In less, a click cannot be told from an offset.
_LEAST_BLOCKS = 3
# Resampling takes an offset for a step at each end of the clip, and rings for this long.
_RINGING_SECONDS = 0.02
# Resampling a constant can leave it this uneven.
_ROUNDING = 1.5 / 32768


def find_offset(audio: Audio, least: float) -> float:
    """Return the level at which a clip rests, or 0 if that is closer to zero than `least`."""
    # Zeros are padding, which has no offset.
    count = np.count_nonzero(audio.samples != 0)
    block = math.ceil(_BLOCK_SECONDS * audio.sample_rate)
    if count < _LEAST_BLOCKS * block:
        return 0
    mean = float(audio.samples.sum(dtype=np.float64)) / count
    if abs(mean) < least:
        return 0
    blocks = audio.samples[audio.samples != 0][: count // block * block].reshape(-1, block)
    quietest = np.argsort(blocks.var(axis=1), kind="stable")[: 1 + int(_QUIET_SHARE * len(blocks))]
    offset = float(np.median(blocks[quietest].mean(axis=1, dtype=np.float64)))
    # Rumble or a lopsided wave moves only one of the two.
    if abs(offset - mean) > abs(mean) / 2:
        return 0
    return offset


def without_offset(audio: Audio, offset: float) -> NDArray[np.float32]:
    """Return the samples less an offset, for measuring them. A constant gives zeros."""
    if not offset:
        return audio.samples
    is_padding = audio.samples == 0
    centred = audio.samples - np.float32(offset)
    centred[is_padding] = 0
    ringing = round(_RINGING_SECONDS * audio.sample_rate)
    first, last = int(is_padding.argmin()), len(centred) - int(is_padding[::-1].argmin())
    for end in (centred[: first + ringing], centred[max(0, last - ringing) :]):
        end[np.abs(end) <= abs(offset)] = 0
    if np.abs(centred).max() < _ROUNDING:
        centred[:] = 0
    return centred
