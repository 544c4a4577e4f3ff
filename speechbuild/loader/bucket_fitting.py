"""Finds the buckets that leave the least padding, by dynamic programming over sorted lengths."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A bucket may end at this many evenly spaced samples, and as many evenly spaced logarithms.
_CANDIDATES = 300


class BucketFit(NamedTuple):
    """One way to cut sorted lengths into buckets."""

    #: For each bucket, how many samples it and those before it hold.
    ends: NDArray[np.intp]
    #: The share of padding, if every batch were as long as its bucket's longest.
    padding: float


def fit_buckets(lengths: NDArray[np.float64], multiple: int) -> Iterator[BucketFit]:
    """Yield the best fit with one bucket, then with two, and so on while that reduces the padding.

    `lengths` ascend. Buckets hold multiples of `multiple`, so that batches of that size are full.
    """
    cuts = _candidate_cuts(lengths, multiple)
    # costs[i, j] is the padded length of a bucket from cut i to the later cut j.
    costs = (cuts - cuts[:, None]) * lengths[cuts - 1]
    costs[np.tril_indices(len(cuts))] = np.inf
    # least_costs[j] is the least padded length of the samples before cut j.
    least_costs = costs[0]
    # For each further bucket: the cut at which it best starts, given the cut at which it ends.
    best_starts: list[NDArray[np.intp]] = []
    unpadded, previous_cost = lengths.sum(), np.inf
    while least_costs[-1] < previous_cost * (1 - 1e-12):
        ends = [len(cuts) - 1]
        for starts in reversed(best_starts):
            ends.append(starts[ends[-1]])
        yield BucketFit(cuts[ends[::-1]], 1 - unpadded / least_costs[-1])
        previous_cost = least_costs[-1]
        with_one_more = least_costs[:, None] + costs
        best_starts.append(with_one_more.argmin(axis=0))
        least_costs = with_one_more.min(axis=0)


def _candidate_cuts(lengths: NDArray[np.float64], multiple: int) -> NDArray[np.intp]:
    """Return the counts of samples at which a bucket may start or end, from none to all."""
    by_count = np.linspace(0, len(lengths), _CANDIDATES + 1)
    bounds = np.geomspace(max(lengths[0], lengths[-1] * 1e-6), lengths[-1], _CANDIDATES)
    by_length = np.searchsorted(lengths, bounds, "right")
    cuts = np.concatenate([by_count, by_length]).astype(np.intp) // multiple * multiple
    return np.unique(np.append(cuts, len(lengths)))
