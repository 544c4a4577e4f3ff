"""Reads and writes logits of any precision, without a float32 copy of them.

NumPy has no bfloat16, and numba on the CPU has no float16, so such logits travel as integers of the
same bits: bfloat16 as uint16, and float16 as int16. The CUDA simulator runs this as plain Python.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from speechbuild_rnnt.kernels.compiling import INLINE

_FLOAT16_INFINITY, _FLOAT16_NAN, _BFLOAT16_NAN = 0x7C00, 0x7E00, 0x7FC0
_FLOAT32_INFINITY = 0x7F800000
# Between the two formats' exponent biases, and between their lengths of mantissa.
_REBIAS, _SHIFT = 112, 13


def _as_it_is(value: Any) -> Any:
    return value


def _from_float16(value: Any) -> Any:
    return np.float32(value)


def _from_bfloat16_bits(value: Any) -> Any:
    return np.uint32(np.uint32(value) << 16).view(np.float32)


def _from_float16_bits(value: Any) -> Any:
    bits = np.uint32((value & 0x7FFF) << _SHIFT)
    if value & _FLOAT16_INFINITY == _FLOAT16_INFINITY:
        bits = np.uint32(bits | _FLOAT32_INFINITY)
    magnitude = np.uint32(bits).view(np.float32) * np.float32(2.0**_REBIAS)
    return -magnitude if value < 0 else magnitude


def _store_float(row: Any, at: Any, value: Any) -> None:
    row[at] = value


def _store_bfloat16_bits(row: Any, at: Any, value: Any) -> None:
    bits = np.float32(value).view(np.uint32)
    to_even = np.uint32(bits + 0x7FFF + (bits >> 16 & 1))
    row[at] = np.uint16(to_even >> 16) if value == value else np.uint16(_BFLOAT16_NAN)


def _store_float16_bits(row: Any, at: Any, value: Any) -> None:
    magnitude = abs(value)
    bits = np.float32(magnitude).view(np.int32)
    half: Any = np.int32(bits - (_REBIAS << 23) + 0xFFF + (bits >> _SHIFT & 1)) >> _SHIFT
    if magnitude < 2.0**-14:
        # Beside one half, float32's last place is the step between float16's subnormals.
        half = np.float32(magnitude + np.float32(0.5)).view(np.int32) & 0x7FF
    half = min(half, _FLOAT16_INFINITY) if value == value else _FLOAT16_NAN
    row[at] = half | (np.float32(value).view(np.int32) >> 16 & -0x8000)


_READERS = {"float16": _from_float16, "int16": _from_float16_bits, "uint16": _from_bfloat16_bits}
_WRITERS = {"int16": _store_float16_bits, "uint16": _store_bfloat16_bits}


def widen(value: Any) -> Any:
    """Return a logit as float32, or as float64 if it is that."""
    return _READERS.get(str(value.dtype), _as_it_is)(value)


def store(row: Any, at: Any, value: Any) -> None:
    """Round to the row's precision, with ties to even."""
    _WRITERS.get(str(row.dtype), _store_float)(row, at, value)


@overload(widen, jit_options=INLINE)
def _compile_widen(value: Any) -> Any:
    return _READERS.get(str(value), _as_it_is)


@overload(store, jit_options=INLINE)
def _compile_store(row: Any, at: Any, value: Any) -> Any:
    return _WRITERS.get(str(row.dtype), _store_float)
