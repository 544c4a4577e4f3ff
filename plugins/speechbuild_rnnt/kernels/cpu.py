"""The kernels for the CPU, on as many threads as torch has.

Nearly all the work is two passes over the logits, one for the softmax denominators and one for the
gradient. Their exponential is a polynomial that the compiler can vectorise, as it cannot libm's.
The threads are Python's: numba's own are not safe after a fork, or beside other threads.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
from numba.extending import overload
from torch import Tensor

from speechbuild_rnnt.kernels.compiling import named_for_source
from speechbuild_rnnt.kernels.halves import store, widen
from speechbuild_rnnt.kernels.lattice import (
    Lattice,
    arc_gradient,
    class_of,
    first_arc,
    is_inside,
    scaled,
    set_alpha,
    set_beta,
    softmax_shift,
)

_MIN_LOGITS_PER_THREAD = 1 << 18
# More pieces than threads, since utterances differ in size.
_PIECES_PER_THREAD = 8
# So large an array is made of fresh pages, which are zero. Its padding then takes no memory.
_MIN_BYTES_FOR_ZEROS = 1 << 28
_BITS = {torch.float16: torch.int16, torch.bfloat16: torch.uint16}


def _compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    options |= {"error_model": "numpy", "_nrt": False}
    decorator: Callable[[Callable[..., Any]], Any] = numba.njit(**options)
    return decorator


def _kernel(function: Callable[..., None]) -> Any:
    return _compiled(nogil=True, cache=True)(named_for_source(function))


def forward(lattice: Lattice, with_alphas: bool) -> None:
    """Fill in the lattice's denominators and betas, and its alphas if they are asked for."""
    arrays = Lattice(*map(_array, lattice))
    batch, frames = lattice.logits.shape[:2]
    if lattice.fused:
        _spread(_denominators, batch * frames, arrays)
    _spread(_sweep, batch, arrays, with_alphas)


def backward(lattice: Lattice, scales: Tensor, clamp: float) -> Tensor:
    """Return the gradient of the logits, clamped and then scaled for each utterance."""
    arrays = Lattice(*map(_array, lattice))
    is_zeroed = arrays.logits.nbytes >= _MIN_BYTES_FOR_ZEROS
    # NumPy asks for huge pages. With torch's small ones, page faults take longer than the kernel.
    allocate = np.zeros if is_zeroed else np.empty
    gradient = allocate(arrays.logits.shape, arrays.logits.dtype)
    batch, frames = gradient.shape[:2]
    limit = arrays.offsets.dtype.type(clamp)
    _spread(_gradient, batch * frames, arrays, _array(scales), limit, gradient, is_zeroed)
    return torch.from_numpy(gradient).view(lattice.logits.dtype)


def _array(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    return value.detach().view(_BITS.get(value.dtype, value.dtype)).numpy()


def _spread(kernel: Callable[..., None], count: int, lattice: Lattice, *rest: Any) -> None:
    threads = min(torch.get_num_threads(), count, lattice.logits.size // _MIN_LOGITS_PER_THREAD)
    if threads < 2:
        kernel(0, count, lattice, *rest)
        return
    step = math.ceil(count / (threads * _PIECES_PER_THREAD))
    with ThreadPoolExecutor(threads) as pool:
        pieces = [
            pool.submit(kernel, start, min(start + step, count), lattice, *rest)
            for start in range(0, count, step)
        ]
        for piece in pieces:
            piece.result()


@_kernel
def _denominators(start: int, stop: int, lattice: Lattice) -> None:
    for frame in range(start, stop):
        b, t = divmod(frame, lattice.logits.shape[1])
        if t < lattice.lengths[b, 0]:
            for u in range(lattice.lengths[b, 1] + 1):
                row = lattice.logits[b, t, u]
                peak = _peak(row)
                lattice.offsets[b, t, u] = peak + math.log(_sum_of_exp(row, peak))


@_kernel
def _sweep(start: int, stop: int, lattice: Lattice, with_alphas: bool) -> None:
    for b in range(start, stop):
        frames, labels = lattice.lengths[b, 0], lattice.lengths[b, 1]
        for t in range(frames - 1, -1, -1):
            for u in range(labels, -1, -1):
                set_beta(lattice, b, t, u)
        for t in range(frames if with_alphas else 0):
            for u in range(labels + 1):
                set_alpha(lattice, b, t, u)


@_kernel
def _gradient(
    start: int, stop: int, lattice: Lattice, scales: Any, clamp: Any, gradient: Any, is_zeroed: bool
) -> None:
    for frame in range(start, stop):
        b, t = divmod(frame, gradient.shape[1])
        scale = scales[b]
        for u in range(gradient.shape[2]):
            row, out = lattice.logits[b, t, u], gradient[b, t, u]
            shift = softmax_shift(lattice, b, t, u)
            if shift != -math.inf:
                for at in range(len(out)):
                    store(out, at, scaled(_exp(widen(row[at]) + shift), clamp, scale))
            elif not is_zeroed:
                for at in range(len(out)):
                    out[at] = 0
            if is_inside(lattice, b, t, u):
                for arc in range(first_arc(lattice, b, u), len(lattice.durations)):
                    own = arc_gradient(lattice, b, t, u, arc, shift)
                    store(out, class_of(lattice, b, u, arc), scaled(own, clamp, scale))


# What this makes of a NaN does not matter: the sum that follows meets it too.
@_compiled(fastmath={"nnan", "nsz"})
def _peak(row: Any) -> Any:
    peak = widen(row[0])
    for at in range(len(row)):
        value = widen(row[at])
        peak = value if value > peak else peak
    return peak


@_compiled(fastmath={"reassoc"})
def _sum_of_exp(row: Any, peak: Any) -> Any:
    total = type(peak)(0)
    for at in range(len(row)):
        total += _exp(widen(row[at]) - peak)
    return total


def _exp(x: Any) -> Any:
    return math.exp(x)


# Added to a float32, this rounds it to a whole number, which it leaves in the lowest bits.
_ROUNDER = np.float32(1.5 * 2**23)
_LOG2_E = np.float32(1 / math.log(2))
# In two parts, the first so short that its multiples are exact.
_LN2_HIGH, _LN2_LOW = np.float32(355 / 512), np.float32(math.log(2) - 355 / 512)
_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))
# Lower results become zero, before they become subnormal and slow.
_LOWEST_EXPONENT = np.float32(-70)


def _exp_of_float32(x: Any) -> Any:
    """2^n · e^r, with |r| at most ln(2) / 2. Good to the last place, for x under 88."""
    rounded = x * _LOG2_E + _ROUNDER
    n = rounded - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = _TAYLOR[0]
    for term in _TAYLOR[1:]:
        series = series * r + term
    power = np.int32((np.float32(rounded).view(np.int32) + 127) << 23).view(np.float32)
    return np.float32(0) if x < _LOWEST_EXPONENT else series * power


@overload(_exp, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _compile_exp(x: Any) -> Any:
    return _exp_of_float32 if x == numba.float32 else _exp
