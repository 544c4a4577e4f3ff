"""Checks an array against the frames of its audio. Each raises ValueError if it does not fit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def fit_frames(array: NDArray[Any], axis: int, frames: int, tolerance: int) -> NDArray[Any]:
    """Return the array with `frames` entries on an axis, if it is within the tolerance.

    Its end is cut off, or its last frame is repeated.
    """
    length = array.shape[axis]
    if not length or abs(length - frames) > tolerance:
        others = [at for at, size in enumerate(array.shape) if abs(size - frames) <= tolerance]
        hint = _hint(length, frames)
        if others and length:
            hint = f". Is `time_axis` {others[0]}?"
        raise ValueError(f"its shape is {array.shape}, and the audio has {frames} frames{hint}")
    return np.asarray(array.take(np.minimum(np.arange(frames), length - 1), axis))


def fit_durations(
    array: NDArray[Any], tokens: int | None, frames: int, tolerance: int
) -> NDArray[np.int32]:
    """Return durations that sum to `frames`, if they are within the tolerance.

    The last tokens make up the difference.
    """
    if array.ndim != 1 or not array.size:
        raise ValueError(f"its shape is {array.shape}, and durations are one row")
    if (array < 0).any() or (array != np.floor(array)).any():
        raise ValueError("durations should be whole numbers of frames, and none below 0")
    if tokens not in (None, len(array)):
        raise ValueError(f"it has {len(array)} durations, and the text has {tokens} tokens")
    ends = np.cumsum(array, dtype=np.float64)
    total = int(ends[-1])
    if abs(total - frames) > tolerance:
        raise ValueError(
            f"its durations sum to {total}, and the audio has {frames} frames{_hint(total, frames)}"
        )
    ends[-1] = frames
    return np.diff(np.minimum(ends, frames), prepend=0).astype(np.int32)


def _hint(length: int, frames: int) -> str:
    gap = abs(length - frames)
    if length and gap <= 4:
        return f". `tolerance: {gap}` would allow it."
    return ""
