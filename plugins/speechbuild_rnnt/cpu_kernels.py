"""The transducer lattice of one utterance: T frames by U + 1 places in its transcript.

A path leaves (t, u) by a blank, to (t + 1, u), or by the next label, to (t, u + 1), and ends at
(T, U). Only those two arcs' log-probabilities enter the recursions, so the classes are visited
just for the softmax and for the gradient.
"""

import math

import numba
import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]


@numba.njit(inline="always")
def _log_add(left: float, right: float) -> float:
    if left == -np.inf:
        return right
    if left > right:
        return left + math.log1p(math.exp(right - left))
    return right + math.log1p(math.exp(left - right))


@numba.njit(cache=True)
def arc_posteriors(blank: Doubles, label: Doubles) -> tuple[float, Doubles, Doubles]:
    """The log-likelihood, and the share of it that passes through each blank and label arc.

    `blank` is (T, U + 1) and `label` is (T, U). They are float64 because the shares are
    differences of sums that grow with the utterance.
    """
    frames, places = blank.shape
    beta = np.full((frames + 1, places), -np.inf)
    beta[frames, places - 1] = 0
    for t in range(frames - 1, -1, -1):
        beta[t, places - 1] = blank[t, places - 1] + beta[t + 1, places - 1]
        for u in range(places - 2, -1, -1):
            beta[t, u] = _log_add(blank[t, u] + beta[t + 1, u], label[t, u] + beta[t, u + 1])
    likelihood = beta[0, 0]
    through_blank, through_label = np.empty_like(blank), np.empty_like(label)
    # One row of alpha: on entering frame t it holds what arrives by blanks.
    alpha = np.full(places, -np.inf)
    alpha[0] = 0
    for t in range(frames):
        for u in range(places):
            if u + 1 < places:
                by_label = alpha[u] + label[t, u]
                through_label[t, u] = math.exp(by_label + beta[t, u + 1] - likelihood)
                alpha[u + 1] = _log_add(alpha[u + 1], by_label)
            alpha[u] += blank[t, u]
            through_blank[t, u] = math.exp(alpha[u] + beta[t + 1, u] - likelihood)
    return likelihood, through_blank, through_label
