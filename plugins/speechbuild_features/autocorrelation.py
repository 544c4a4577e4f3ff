"""Each frame's autocorrelation, by direct sums that overlapping frames share.

A product of two samples counts for a frame if the earlier is not before its start, and the later
is before its end. So the signal is cut into pieces at the frames' starts, and again at their ends.
Each pair of pieces is correlated once, and added to every frame that holds it. At the lags of
pitch this is faster than two transforms for each frame, and nothing is ever subtracted.
"""

import os
from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_FEATURES = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
# Each load serves four products. AVX-512 has the registers for a bank of sums for each of the four,
# so that no addition waits for another.
_LANES, _BANKS = (8, 4) if "+avx512f" in _FEATURES else (4, 1)
_LAGS, _FACTORS = 32, 4
_SUMS, _SAMPLES = _LAGS // _LANES, _LANES * _FACTORS
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)

# Its own annotations count the typing context among the arguments of a call.
_intrinsic: Callable[[Any], Any] = extending.intrinsic


@numba.njit(cache=True)
def autocorrelate(samples: NDArray[np.float32], length: int, hop: int, lags: int) -> Doubles:
    """Return (frames, `lags` or a few more), for every frame that lies within the samples."""
    frames = (len(samples) - length) // hop + 1
    out = np.zeros((frames, -(-lags // _LAGS) * _LAGS))
    early, late = np.zeros(hop + _SAMPLES), np.zeros(hop + 2 * _LAGS + _SAMPLES)
    sums = np.empty(out.shape[1])
    for start in range(0, (frames - 1) * hop + length, hop):
        _copy(samples, start, hop, early)
        last = min(start // hop, frames - 1)
        # Each later piece is the end of one frame, which is the first to hold it.
        for first in range((start - length) // hop + 1, last + 1):
            gap = length + (first - 1) * hop - start
            if gap >= hop + lags:
                break
            _copy(samples, start + gap, hop, late[_LAGS:])
            for lag in range(0, lags, _LAGS):
                low, high = max(0, gap - lag - _LAGS + 1), min(hop, gap - lag + hop)
                _sum_products(early, late, low, high, _LAGS + lag - gap, sums, lag)
            for frame in range(max(first, 0), last + 1):
                own = out[frame]
                for at in range(len(sums)):
                    own[at] += sums[at]
    return out


@numba.njit(cache=True)
def _copy(samples: NDArray[np.float32], start: int, count: int, out: Doubles) -> None:
    """Copy `count` samples to `out`, with zeros for whatever lies outside the samples."""
    out[:count] = 0
    source, target = samples[max(start, 0) : max(start + count, 0)], out[max(-start, 0) :]
    for at in range(len(source)):
        target[at] = source[at]


@_intrinsic
def _sum_products(
    _: Any, early: Any, late: Any, low: Any, high: Any, shift: Any, out: Any, first: Any
) -> Any:
    """out[first + k] = the sum of early[n] * late[n + shift + k], for n from `low` to `high`.

    It goes in whole groups of samples, so it may run past `high`, where the caller leaves zeros.
    No vectoriser keeps the sums in registers, so the loop is written in LLVM's own terms.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        early, late, out = (
            context.make_array(signature.args[at])(context, builder, arguments[at]).data
            for at in (0, 1, 5)
        )
        low, high, shift = arguments[2:5]
        late = builder.gep(late, [shift])
        fma = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{_LANES}f64"
        )
        banks = [
            [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(_SUMS)]
            for _ in range(_BANKS)
        ]

        def place(array: Any, index: Any, vectors: int) -> Any:
            return builder.gep(array, [builder.add(index, index.type(vectors * _LANES))])

        def as_vector(pointer: Any) -> Any:
            return builder.bitcast(pointer, _VECTOR.as_pointer())

        with (
            cgutils.for_range_slice(builder, low, high, low.type(_SAMPLES)) as (group, _),
            cgutils.for_range(builder, low.type(_LANES)) as within,
        ):
            n = builder.add(group, within.index)
            factors = [
                _spread(builder, builder.load(place(early, n, at))) for at in range(_FACTORS)
            ]
            for step in range(_SUMS + _FACTORS - 1):
                later = builder.load(as_vector(place(late, n, step)), align=8)
                for at, factor in enumerate(factors):
                    if 0 <= step - at < _SUMS:
                        total = banks[at % _BANKS][step - at]
                        builder.store(
                            builder.call(fma, [factor, later, builder.load(total)]), total
                        )
        for at, parts in enumerate(zip(*banks, strict=True)):
            total = reduce(builder.fadd, map(builder.load, parts))
            builder.store(total, as_vector(place(out, arguments[6], at)), align=8)

    return types.void(early, late, types.intp, types.intp, types.intp, out, types.intp), generate


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, _LANES)(None))
