"""`weights=`: how often an epoch takes each sample, so that each group has its share."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild.dataset.index import Index
from speechbuild.dataset.selection import require_name
from speechbuild.errors import DatasetError, suggest

#: The columns that are tried when `weights` names none.
_USUAL_COLUMNS = ("source", "speaker", "label")


class SampleWeights(NamedTuple):
    """Each array has an entry for each sample."""

    #: How often the sample comes in an epoch, on average. They sum to the number of samples.
    rates: NDArray[np.float64]
    #: The number of the sample's group, such as its speaker.
    groups: NDArray[np.intp]


def weigh_samples(index: Index, weights: str | Mapping[Any, Any]) -> SampleWeights:
    """Return each sample's rate for the loader's `weights`. A bare column means equal shares."""
    if isinstance(weights, str):
        names, groups = _group_by(index, weights)
        shares = [1] * len(names)
    else:
        column, given = _find_column(index, weights)
        names, groups = _group_by(index, column)
        shares = _check_shares(given, column, names)
    group_rates = np.array(shares, dtype=float) / sum(shares) * len(index) / np.bincount(groups)
    return SampleWeights(group_rates[groups], groups)


def _find_column(index: Index, weights: Mapping[Any, Any]) -> tuple[str, dict[str, Any]]:
    """Return the column that the weights are for, and the share of each of its values."""
    if len(weights) == 1:
        ((column, inner),) = weights.items()
        if isinstance(inner, Mapping):
            return column, {str(name): share for name, share in inner.items()}
    shares = {str(name): share for name, share in weights.items()}
    matches = {
        column: len(shares.keys() & set(_group_by(index, column)[0]))
        for column in _USUAL_COLUMNS
        if column in index.schema.names
    }
    most = max(matches.values())
    best = [column for column, count in matches.items() if count == most]
    if most and len(best) > 1:
        raise ValueError(f"weights: write {{{best[0]!r}: {{...}}}} or {{{best[1]!r}: {{...}}}}")
    return best[0], shares


def _check_shares(given: dict[str, Any], column: str, names: list[str]) -> list[Any]:
    """Return the share of each of the column's values, or raise if the shares do not fit them."""
    unknown = sorted(given.keys() - set(names))
    if unknown:
        hint = suggest(unknown[0], names[:50])
        raise DatasetError(f"weights: no sample has the {column} {unknown[0]!r}. {hint}")
    for name in names:
        if name not in given:
            raise ValueError(f"weights: give the {column} {name!r} one too. With 0 it is left out.")
    shares = [given[name] for name in names]
    are_numbers = all(isinstance(each, Real) and 0 <= float(each) < math.inf for each in shares)
    if not (are_numbers and any(shares)):
        raise ValueError("weights: each should be a number of 0 or more, and one should be above 0")
    return shares


def _group_by(index: Index, column: str) -> tuple[list[str], NDArray[np.intp]]:
    """Return a column's distinct values as text, and the number of each sample's value."""
    values, codes = index.read_codes(require_name(index.schema.names, column, "weights"))
    return list(map(str, values)), codes.astype(np.intp)
