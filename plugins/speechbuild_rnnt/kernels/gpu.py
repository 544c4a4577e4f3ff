"""The kernels for CUDA, on torch's own memory and its current stream.

The denominators and the gradient each pass over the logits once, a few threads to a cell. Between
them, one block to an utterance sweeps the anti-diagonals, whose cells do not depend on each other.
Threads meet only in shared memory, never by warp shuffles, so numba's simulator runs all of this.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from speechbuild_rnnt.kernels.compiling import inlined, named_for_source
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
from speechbuild_rnnt.kernels.numba_cuda import cuda

THREADS = 256
#: The logits that a thread asks for before it waits for any.
_LOADS = 8
_MAX_LANES = 32
_MAX_SWEEP_THREADS = 256


def _kernel(function: Callable[..., None]) -> Any:
    return cuda.jit(cache=True)(named_for_source(function))


def forward(lattice: Lattice, with_alphas: bool) -> None:
    """Fill in the lattice's denominators and betas, and its alphas if they are asked for."""
    batch, frames, places, _ = lattice.logits.shape
    with _launching(lattice.logits) as stream:
        arrays = Lattice(*map(_array, lattice))
        if lattice.fused:
            denominators[(*_over_cells(lattice), stream)](arrays)
        sweep[batch, min(frames, places, _MAX_SWEEP_THREADS), stream](arrays, with_alphas)


def backward(lattice: Lattice, scales: Tensor, clamp: float) -> Tensor:
    """Return the gradient of the logits, clamped and then scaled for each utterance."""
    result = torch.empty_like(lattice.logits)
    with _launching(result) as stream:
        arrays = Lattice(*map(_array, lattice))
        limit = arrays.offsets.dtype.type(clamp)
        gradient[(*_over_cells(lattice), stream)](arrays, _array(scales), limit, _array(result))
    return result


@contextmanager
def _launching(tensor: Tensor) -> Iterator[Any]:
    with warnings.catch_warnings():
        # The number of blocks follows from the batch, and no user can act on it.
        warnings.filterwarnings("ignore", ".*Grid size")
        if not tensor.is_cuda:
            yield 0
            return
        with cuda.gpus[tensor.device.index]:
            yield cuda.external_stream(torch.cuda.current_stream(tensor.device).cuda_stream)


def _array(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    tensor = value.detach().view(torch.uint16 if value.dtype == torch.bfloat16 else value.dtype)
    if not tensor.is_cuda:
        # The simulator's memory is the host's.
        return tensor.numpy()
    # With no owner, so that torch alone decides when the memory is free again.
    return cuda.from_cuda_array_interface(tensor.__cuda_array_interface__, sync=False)


def _over_cells(lattice: Lattice) -> tuple[int, tuple[int, int]]:
    """Blocks, and their shape: a power of two of lanes to a cell, by a number of cells."""
    lanes = min(_MAX_LANES, THREADS, 1 << ((lattice.logits.shape[3] - 1) // _LOADS).bit_length())
    cells = THREADS // lanes
    return math.ceil(lattice.betas.numel() / cells), (lanes, cells)


@inlined
def _locate(lattice: Lattice, cell: int) -> tuple[int, int, int]:
    _, frames, places, _ = lattice.logits.shape
    # Unsigned, which spares the steps that round a negative quotient down.
    frame = int(np.int64(np.uint64(cell) // np.uint64(places)))
    b = int(np.int64(np.uint64(frame) // np.uint64(frames)))
    return b, frame - b * frames, cell - frame * places


@inlined
def _load(row: Any, first: int, lanes: int, values: Any) -> None:
    for slot in range(_LOADS):
        at = first + slot * lanes
        values[slot] = widen(row[np.uint64(at)]) if at < len(row) else np.float32(-math.inf)


@_kernel
def denominators(lattice: Lattice) -> None:
    """Write the log of each cell's softmax denominator.

    Each lane keeps a peak, and a sum of exponentials relative to it. Then lanes pair off.
    """
    real = lattice.offsets.dtype
    # On two lines, since the simulator tells shared arrays apart by their line.
    peaks = cuda.shared.array(THREADS, real)
    totals = cuda.shared.array(THREADS, real)
    values = cuda.local.array(_LOADS, real)
    lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
    b, t, u = _locate(lattice, cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y)
    wanted = b < len(lattice.logits) and is_inside(lattice, b, t, u)
    # The lowest float32: a peak of minus infinity would be taken from itself.
    peak, total = real.type(-3.4028234e38), real.type(0)
    if wanted:
        row = lattice.logits[b, t, u]
        for first in range(lane, len(row), _LOADS * lanes):
            _load(row, first, lanes, values)
            before = peak
            for slot in range(_LOADS):
                peak = max(peak, values[slot])
            total *= math.exp(before - peak)
            for slot in range(_LOADS):
                total += math.exp(values[slot] - peak)
    me, gap = cuda.threadIdx.y * lanes + lane, lanes >> 1
    while gap:
        if gap <= lane < 2 * gap:
            peaks[me], totals[me] = peak, total
        cuda.syncthreads()
        if lane < gap:
            before, other = peak, peaks[me + gap]
            peak = max(before, other)
            total = total * math.exp(before - peak) + totals[me + gap] * math.exp(other - peak)
        gap >>= 1
    if wanted and lane == 0:
        lattice.offsets[b, t, u] = peak + math.log(total)


@_kernel
def sweep(lattice: Lattice, with_alphas: bool) -> None:
    """Fill in one utterance's betas, and then its alphas, one anti-diagonal at a time."""
    b = cuda.blockIdx.x
    frames, labels = lattice.lengths[b, 0], lattice.lengths[b, 1]
    for diagonal in range(frames + labels - 1, -1, -1):
        u = max(0, diagonal - frames + 1) + cuda.threadIdx.x
        while u <= min(diagonal, labels):
            set_beta(lattice, b, diagonal - u, u)
            u += cuda.blockDim.x
        cuda.syncthreads()
    for diagonal in range(frames + labels if with_alphas else 0):
        u = max(0, diagonal - frames + 1) + cuda.threadIdx.x
        while u <= min(diagonal, labels):
            set_alpha(lattice, b, diagonal - u, u)
            u += cuda.blockDim.x
        cuda.syncthreads()


@_kernel
def gradient(lattice: Lattice, scales: Any, clamp: Any, result: Any) -> None:
    """Write the gradient of each cell's logits to `result`."""
    values = cuda.local.array(_LOADS, lattice.offsets.dtype)
    lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
    b, t, u = _locate(lattice, cuda.blockIdx.x * cuda.blockDim.y + cuda.threadIdx.y)
    if b >= len(result):
        return
    row, out, scale = lattice.logits[b, t, u], result[b, t, u], scales[b]
    shift = softmax_shift(lattice, b, t, u)
    if shift == -math.inf:
        for unused in range(lane, len(out), lanes):
            store(out, np.uint64(unused), np.float32(0))
    else:
        for first in range(lane, len(row), _LOADS * lanes):
            _load(row, first, lanes, values)
            for slot in range(_LOADS):
                at = first + slot * lanes
                if at < len(out):
                    store(out, np.uint64(at), scaled(math.exp(values[slot] + shift), clamp, scale))
    if is_inside(lattice, b, t, u):
        for arc in range(first_arc(lattice, b, u), len(lattice.durations)):
            own = class_of(lattice, b, u, arc)
            # The lane that wrote this class, so that the two writes are in order.
            if own & (lanes - 1) == lane:
                store(out, own, scaled(arc_gradient(lattice, b, t, u, arc, shift), clamp, scale))
