"""The parts of SNAC's encoder that are not matrix products, on (time, channels) arrays.

Snake is x + sin(ax)² / a. A polynomial stands in for the sine, so that the loops vectorise. They
run over the flattened array, with each channel's constants repeated for several rows: a loop over
48 channels alone would spend most of its time starting and stopping.
"""

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

TAPS = 7
# Least squares for sin(πr) / r as a polynomial in r², for |r| <= 1/2. The error is under 1e-8.
_C0, _C1, _C2, _C3, _C4 = np.array(
    [3.14159264, -5.16771008, 2.55007749, -0.598291066, 0.077657221], dtype=np.float32
)

# Only fused multiply-adds: anything looser could reorder sums by the array's alignment.
_compile = numba.njit(cache=True, fastmath={"contract"}, error_model="numpy")


@numba.njit(inline="always")
def _snake(x: np.float32, turns: np.float32, inverse: np.float32) -> np.float32:
    """`turns` is a / π, and `inverse` is 1 / a. The square of a sine repeats every π."""
    r = x * turns
    r -= np.rint(r)
    square = r * r
    sine = r * (_C0 + square * (_C1 + square * (_C2 + square * (_C3 + square * _C4))))
    return np.float32(x + inverse * (sine * sine))


@_compile
def snake(source: Floats, constants: Floats, out: Floats) -> None:
    """The rows of `constants` are a bias that is still due, a / π, and 1 / a."""
    bias, turns, inverse = constants[0], constants[1], constants[2]
    flat_source, flat_out = source.reshape(-1), out.reshape(-1)
    for start in range(0, len(flat_out), len(bias)):
        x, y = flat_source[start:], flat_out[start : start + len(bias)]
        for i in range(len(y)):
            y[i] = _snake(x[i] + bias[i], turns[i], inverse[i])


@_compile
def depthwise_snake(
    source: Floats, taps: Floats, constants: Floats, dilation: int, out: Floats
) -> None:
    """A depthwise convolution without padding, then `snake`."""
    bias, turns, inverse = constants[0], constants[1], constants[2]
    w0, w1, w2, w3, w4, w5, w6 = taps[0], taps[1], taps[2], taps[3], taps[4], taps[5], taps[6]
    flat, flat_out = source.reshape(-1), out.reshape(-1)
    gap = dilation * source.shape[1]
    for at in range(0, len(flat_out), len(bias)):
        x0, x1, x2, x3 = flat[at:], flat[at + gap :], flat[at + 2 * gap :], flat[at + 3 * gap :]
        x4, x5, x6 = flat[at + 4 * gap :], flat[at + 5 * gap :], flat[at + 6 * gap :]
        y = flat_out[at : at + len(bias)]
        for i in range(len(y)):
            early = bias[i] + w0[i] * x0[i] + w1[i] * x1[i] + w2[i] * x2[i]
            late = w3[i] * x3[i] + w4[i] * x4[i] + w5[i] * x5[i] + w6[i] * x6[i]
            y[i] = _snake(early + late, turns[i], inverse[i])
