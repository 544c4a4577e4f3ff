"""Sums that are the same in any order, and so for any number of partitions.

Each utterance's sums are taken in float64, and then rounded to whole multiples of 2**-64. Python's
integers add those exactly, however large they grow.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild import Statistic

_UNIT = 1 << 64
# Beyond float32, which no feature needs, and safe to square.
_LARGEST = 1e100

#: A count of rows, then the sum of each column, then perhaps the sum of each one's squares.
Sums = list[int]


class Moments(NamedTuple):
    rows: int
    mean: list[float]
    #: Of the population: divided by the count.
    variance: list[float]


class Summing(Statistic):
    """A summary holds `Sums` under any keys."""

    def merge(self, left: dict[str, Sums], right: dict[str, Sums]) -> dict[str, Sums]:
        """Add the sums under each key."""
        for key, sums in right.items():
            left[key] = add_sums(left[key], sums) if key in left else sums
        return left


def is_real(value: Any, dimensions: int) -> bool:
    """Tell whether a value is an array of real numbers with this many dimensions.

    A source's column or another plugin's field may have the name of a feature.
    """
    return isinstance(value, np.ndarray) and value.ndim == dimensions and value.dtype.kind in "fiu"


def sums_of(matrix: NDArray[Any], *, squares: bool = True) -> Sums:
    """Return the Sums of a matrix's columns. Rows with a value that is not finite are left out."""
    values = matrix.astype(np.float64)
    is_finite = np.abs(values) < _LARGEST
    if not is_finite.all():
        values = values[is_finite.all(axis=1)]
    totals = [values.sum(axis=0)]
    if squares:
        totals.append(np.square(values).sum(axis=0))
    return [len(values), *map(int, (np.concatenate(totals) * float(_UNIT)).tolist())]


def add_sums(left: Sums, right: Sums) -> Sums:
    """Return the Sums of the rows of both."""
    return list(map(operator.add, left, right))


def mean_of(sums: Sums) -> list[float]:
    """Return each column's mean, from Sums without squares."""
    return [total / (sums[0] * _UNIT) for total in sums[1:]]


def moments_of(sums: Sums) -> Moments:
    """Return each column's mean and variance. With no rows, these are 0 and 1."""
    count, width = sums[0], len(sums) // 2
    if not count:
        return Moments(0, [0.0] * width, [1.0] * width)
    variance = [
        max(0, count * _UNIT * squares - total * total) / (count * _UNIT) ** 2
        for total, squares in zip(sums[1 : 1 + width], sums[1 + width :], strict=True)
    ]
    return Moments(count, mean_of(sums[: 1 + width]), variance)


def is_train(split: str) -> bool:
    """Tell whether a split is trained on."""
    return split.startswith("train")
