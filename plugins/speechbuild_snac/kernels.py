"""The arithmetic of SNAC's encoder, on (time, channels) arrays.

Each kernel works on whole tiles, so it reads and writes up to ROWS - 1 rows past the end of its
arrays: they must be views of `zeros`. No row's result depends on where it lies in a tile.

Snake is x + sin(ax)² / a. With y = ax / π, that is y + sin(πy)² / π, times π / a. Both factors are
folded into the weights around it, and a polynomial stands in for the rest.
"""

import math
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

from speechbuild_snac import tiles
from speechbuild_snac.tiles import (
    LANES,
    ROWS,
    across,
    add_scaled,
    filled,
    load,
    multiply_add,
    rounded,
    store,
)

Floats = NDArray[np.float32]

TAPS = 7
# Least squares for sin(πr)² / π in even powers of r, for |r| <= 1/2. The error is under 1e-8.
_C2, _C4, _C6 = 3.14159247, -10.3354049, 13.6002115
_C8, _C10, _C12 = -9.57905657, 4.1438249, -1.05367178
# So that a panel of weights stays in the first-level cache.
_MAX_DEPTH = 256
_FEATURES = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
# In tiles, the widest first. Their sums must fit in the registers.
_PANEL_WIDTHS = (4, 3, 1) if "+avx512f" in _FEATURES else (1,)
# The factors of F(3, 2) are x0 - x2, x1 + x2, x2 - x1 and x3 - x1.
_FIRST, _SECOND = (0, 1, 2, 3), (2, 2, 1, 1)
_CACHE_LINE = 64
_TILES_SOURCE = zlib.crc32(Path(tiles.__file__).read_bytes())

_UNCOUNTED: Any = {"_nrt": False}
_inline: Callable[[Any], Any] = numba.njit(forceinline=True, **_UNCOUNTED)


def _compile(kernel: Any) -> Any:
    # numba finds a cached kernel by its name, and would see no change in another file.
    kernel.__qualname__ += f"_{_TILES_SOURCE:08x}"
    return numba.njit(cache=True, **_UNCOUNTED)(kernel)


def zeros(*shape: int) -> Floats:
    """Return zeros that begin on a cache line, with room after them for the rest of a tile."""
    size = math.prod(shape)
    room = np.zeros(size + ROWS * shape[-1] + LANES, np.float32)
    return room[-room.ctypes.data % _CACHE_LINE // room.itemsize :][:size].reshape(shape)


def packed(weights: NDArray[Any]) -> Floats:
    """Return (..., terms, columns) as (..., slabs, panels, depth, width), the order of use.

    BLAS would do this for both factors on every call. The columns are a multiple of LANES.
    """
    *many, terms, columns = weights.shape
    depth = next((size for size in range(_MAX_DEPTH, 0, -LANES) if terms % size == 0), terms)
    width = next(size * LANES for size in _PANEL_WIDTHS if columns % (size * LANES) == 0)
    slabs = weights.reshape(*many, -1, depth, columns // width, width).swapaxes(-2, -3)
    panels = zeros(*slabs.shape)
    panels[:] = slabs
    return panels


@_inline
def _snake(y: Any) -> Any:
    # The square of the sine repeats at every whole y.
    rest = y - rounded(y)
    square = rest * rest
    series = multiply_add(square, filled(_C12), filled(_C10))
    series = multiply_add(square, series, filled(_C8))
    series = multiply_add(square, series, filled(_C6))
    series = multiply_add(square, series, filled(_C4))
    series = multiply_add(square, series, filled(_C2))
    return multiply_add(square, series, y)


@_compile
def snake(source: Floats, affine: Floats, out: Floats, copy: Floats | None) -> None:
    """Write Snake of source * affine[0] + affine[1] to `out`, and `source` to any `copy`."""
    for row in range(0, len(out), ROWS):
        for column in range(0, out.shape[1], LANES):
            x = load(source, row, column)
            if copy is not None:
                store(copy, row, column, x)
            y = multiply_add(x, across(affine, 0, column), across(affine, 1, column))
            store(out, row, column, _snake(y))


@_inline
def _add_tiles(
    left: Floats, panel: Floats, out: Floats, row: int, term: int, column: int, count: int
) -> None:
    a = b = c = d = filled(0)
    for at in range(len(panel)):
        # The sums past `count` are never stored, so they are compiled away.
        first = second = third = fourth = across(panel, at, 0)
        if count >= 3:
            second, third = across(panel, at, LANES), across(panel, at, 2 * LANES)
        if count == 4:
            fourth = across(panel, at, 3 * LANES)
        a, b, c, d = add_scaled(left, row, term + at, (first, second, third, fourth), (a, b, c, d))
    for number, tile in ((0, a), (1, b), (2, c), (3, d)):
        if number < count:
            place = column + number * LANES
            store(out, row, place, load(out, row, place) + tile)


@_compile
def add_product(left: Floats, weights: Floats, out: Floats) -> None:
    """out += left @ weights, which are `packed`."""
    slabs, panels, depth, width = weights.shape
    for slab in range(slabs):
        for number in range(panels):
            panel, term, column = weights[slab, number], slab * depth, number * width
            for row in range(0, len(out), ROWS):
                # Each call is compiled for its own count.
                if width == LANES:
                    _add_tiles(left, panel, out, row, term, column, 1)
                elif width == 3 * LANES:
                    _add_tiles(left, panel, out, row, term, column, 3)
                else:
                    _add_tiles(left, panel, out, row, term, column, 4)


@_compile
def add_residual(
    source: Floats, taps: Floats, dilation: int, weights: Floats, strip: Floats, out: Floats
) -> None:
    """out += snake(depthwise(source)) @ weights, without padding. `taps` ends with the bias."""
    for start in range(0, len(out), len(strip)):
        part = out[start : start + len(strip)]
        for row in range(0, len(part), ROWS):
            for column in range(0, out.shape[1], LANES):
                total = across(taps, TAPS, column)
                for tap in range(TAPS):
                    inputs = load(source, start + row + tap * dilation, column)
                    total = multiply_add(inputs, across(taps, tap, column), total)
                store(strip, row, column, _snake(total))
        add_product(strip, weights, part)


@_compile
def convolve_pairs(
    source: Floats, weights: Floats, factor: Floats, products: Floats, out: Floats
) -> None:
    """y[i] = x[i] @ early + x[i + 1] @ late, where `source` has three x in a row and `out` three y.

    Winograd's F(3, 2) makes each three from four products instead of six. `weights` are early,
    (early + late) / 2, (early - late) / 2 and late. `factor` and `products` are scratch space.
    The rows are whole tiles, and one more x follows them.
    """
    triples, terms, columns = len(out), source.shape[1] // 3, out.shape[1] // 3
    depth = factor.shape[1]
    for each in range(4):
        product = products[each, :triples]
        product[:] = 0
        first, second = _FIRST[each] * terms, _SECOND[each] * terms
        sign = filled(1 if each == 1 else -1)
        for slab in range(weights.shape[1]):
            for row in range(0, triples, ROWS):
                for column in range(0, depth, LANES):
                    at = slab * depth + column
                    left, right = load(source, row, first + at), load(source, row, second + at)
                    store(factor, row, column, multiply_add(sign, right, left))
            add_product(factor, weights[each, slab : slab + 1], product)
    for row in range(0, triples, ROWS):
        for column in range(0, columns, LANES):
            plus, minus = load(products[1], row, column), load(products[2], row, column)
            store(out, row, columns + column, plus - minus)
            both = plus + minus
            store(out, row, column, both + load(products[0], row, column))
            store(out, row, 2 * columns + column, both + load(products[3], row, column))
