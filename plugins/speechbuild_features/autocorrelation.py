"""Each frame's autocorrelation, by direct sums that overlapping frames share.

A product of two samples counts for a frame if the earlier is not before its start, and the later
is before its end. So the signal is cut into pieces at the frames' starts, and again at their ends.
Each pair of pieces is correlated once, and added to every frame that holds it. At the lags of
pitch this is faster than two transforms for each frame, and nothing is ever subtracted.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

# Eight sums and four samples fit in AVX2's registers, and each load then serves four products.
_LANES, _SUMS, _FACTORS = 4, 8, 4
_LAGS, _SAMPLES = _LANES * _SUMS, _LANES * _FACTORS
_VECTOR = ir.VectorType(ir.DoubleType(), _LANES)

# Its own annotations count the typing context among the arguments of a call.
_intrinsic: Callable[[Any], Any] = extending.intrinsic


@numba.njit(cache=True)
def autocorrelate(samples: NDArray[np.float32], length: int, hop: int, lags: int) -> Doubles:
    """Return (frames, `lags` or a few more), for every frame that lies within the samples."""
    frames = (len(samples) - length) // hop + 1
    out = np.zeros((frames, -(-lags // _LAGS), _LAGS))
    early, late = np.zeros(hop + _SAMPLES), np.zeros(hop + 2 * _LAGS + _SAMPLES)
    sums = np.empty(_LAGS)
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
                if low < high:
                    _sum_products(early, late, low, high, _LAGS + lag - gap, sums)
                    for frame in range(max(first, 0), last + 1):
                        for at in range(len(sums)):
                            out[frame, lag // _LAGS, at] += sums[at]
    return out.reshape(frames, -1)


@numba.njit(cache=True)
def _copy(samples: NDArray[np.float32], start: int, count: int, out: Doubles) -> None:
    """Copy `count` samples to `out`, with zeros for whatever lies outside the samples."""
    out[:count] = 0
    source, target = samples[max(start, 0) : max(start + count, 0)], out[max(-start, 0) :]
    for at in range(len(source)):
        target[at] = source[at]


@_intrinsic
def _sum_products(_: Any, early: Any, late: Any, low: Any, high: Any, shift: Any, out: Any) -> Any:
    """out[lag] = the sum of early[n] * late[n + shift + lag], from `low` up to or just past `high`.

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
        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(_SUMS)]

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
                        total = sums[step - at]
                        builder.store(
                            builder.call(fma, [factor, later, builder.load(total)]), total
                        )
        for at, total in enumerate(sums):
            builder.store(builder.load(total), as_vector(place(out, low.type(0), at)), align=8)

    return types.void(early, late, types.intp, types.intp, types.intp, out), generate


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, _LANES)(None))
