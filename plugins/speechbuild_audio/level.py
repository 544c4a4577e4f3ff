import numpy as np
from numpy.typing import NDArray

_LARGEST_SAMPLE = 32767 / 32768


def within_full_scale(samples: NDArray[np.float32]) -> tuple[NDArray[np.float32], float]:
    """Return the samples scaled down to full scale if they exceed it, and the gain.

    Resampling can overshoot, and clipping would distort.
    """
    gain = 1 / max(1.0, float(samples.max()) / _LARGEST_SAMPLE, -float(samples.min()))
    return samples * np.float32(gain), gain
