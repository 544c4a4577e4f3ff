"""Says how two values of a field, or two outcomes of a step, differ."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from speechbuild.api.step import Drop, Piece
from speechbuild.audio import Audio


def difference(first: Any, second: Any, tolerance: float = 0, place: str = "") -> str | None:
    """Return how two values differ, or None. The tolerance is absolute, and for floats alone."""
    first, second = _plain(first), _plain(second)
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        if first.keys() != second.keys():
            return f"{place or 'it'} has {list(first)}, and then {list(second)}"
        for key in first:
            found = difference(first[key], second[key], tolerance, f"{place} {key}".strip())
            if found:
                return found
        return None
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        is_same = type(first) is type(second) and first == second
        return None if is_same else f"{place or 'it'} is {first!r:.80}, and then {second!r:.80}"
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return f"{place} is {first.dtype} {first.shape}, and then {second.dtype} {second.shape}"
    if first.dtype.kind not in "fc":
        count = np.count_nonzero(first != second)
        return f"{place} differs in {count:,} of {first.size:,} values" if count else None
    apart = ~np.isclose(first, second, rtol=0, atol=tolerance, equal_nan=True)
    gaps = np.abs(first[apart] - second[apart])
    return f"{place} differs by up to {gaps.max():.3g}" if gaps.size else None


def _plain(value: Any) -> Any:
    if isinstance(value, Drop):
        return {"a drop's reason": value.reason, "its detail": value.detail, "its twin": value.twin}
    if isinstance(value, Audio):
        return vars(value)
    if isinstance(value, Piece):
        return {"suffix": value.suffix, **_plain(value.fields)}
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    is_array = isinstance(value, float) or hasattr(value, "__array__")
    return np.asarray(value) if is_array else value
