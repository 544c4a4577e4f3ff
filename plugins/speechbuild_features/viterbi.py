"""The exact Viterbi path through pYIN's states: each pitch bin, voiced or unvoiced.

A transition is a voicing switch times a narrow triangular band over pitch. So the switch is folded
in first, and what remains is a maximum over the band, which vectorises. A jump beyond the band
costs log(tiny), not infinity: one maximum per frame covers them all. No back-pointers are kept;
the way back searches just the band of the one state that it is on.
"""

import math
from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_TINY = float(np.finfo(np.float64).tiny)
_LOG_TINY = math.log(_TINY)
_LOG_STAY = math.log(0.99)
_LOG_SWITCH = math.log(0.01)


class Decoder:
    """Takes frames in order. `reach` is a multiple of 5."""

    def __init__(self, frames: int, bins: int, reach: int) -> None:
        # The best score of each state: voiced bins in [:, 0], unvoiced in [:, 1].
        self._scores = np.empty((frames, 2, bins))
        self._band, self._totals = _band(bins, reach)
        self._done = 0

    def advance(self, observed: Doubles, p_voiced: Doubles) -> None:
        _forward(self._scores, self._done, observed, p_voiced, self._band, self._totals)
        self._done += len(observed)

    def best_path(self) -> tuple[NDArray[np.int64], NDArray[np.bool]]:
        unvoiced, bins = np.divmod(
            _backward(self._scores, self._band, self._totals), len(self._totals)
        )
        return bins, unvoiced == 0


@cache
def _band(bins: int, reach: int) -> tuple[Doubles, Doubles]:
    """The log weight of each distance, and of each bin's total, which is less near the edges."""
    triangle = 1 - np.abs(np.arange(-reach, reach + 1)) / (reach + 1)
    return np.log(triangle[reach:]), np.log(np.convolve(np.ones(bins), triangle, mode="same"))


@numba.njit(inline="always")
def _larger(left: float, right: float) -> float:
    # Unlike max(), this has no case for NaN, and so becomes one vector instruction.
    return left if left > right else right


@numba.njit(cache=True)
def _forward(
    scores: Doubles,
    start: int,
    observed: Doubles,
    p_voiced: Doubles,
    band: Doubles,
    totals: Doubles,
) -> None:
    bins, reach = len(totals), len(band) - 1
    folded = np.full((2, bins + 2 * reach), -np.inf)
    for number in range(len(observed)):
        current = scores[start + number]
        if start + number == 0:
            current[:] = -math.log(2 * bins)
        else:
            previous = scores[start + number - 1]
            floor = _largest(previous.reshape(-1)) + _LOG_TINY
            for side in range(2):
                _fold_switch(previous[side], previous[1 - side], totals, folded[side, reach:])
                _spread(folded[side], band, floor, current[side])
        voiced, unvoiced, chances = current[0], current[1], observed[number]
        for place in range(bins):
            voiced[place] += math.log(chances[place] + _TINY) if chances[place] else _LOG_TINY
        log_unvoiced = math.log((1 - p_voiced[number]) / bins + _TINY)
        for place in range(bins):
            unvoiced[place] += log_unvoiced


@numba.njit(cache=True)
def _largest(values: Doubles) -> float:
    lanes = np.full(32, -np.inf)
    for start in range(0, len(values), 32):
        part = values[start : start + 32]
        for lane in range(len(part)):
            lanes[lane] = _larger(lanes[lane], part[lane])
    return float(lanes.max())


@numba.njit(cache=True)
def _fold_switch(same: Doubles, other: Doubles, totals: Doubles, out: Doubles) -> None:
    for place in range(len(totals)):
        out[place] = _larger(same[place] + _LOG_STAY, other[place] + _LOG_SWITCH) - totals[place]


@numba.njit(cache=True)
def _spread(padded: Doubles, band: Doubles, floor: float, out: Doubles) -> None:
    """out[j] = the best of `floor` and padded[reach + j + d] + band[|d|], five distances a pass."""
    reach = len(band) - 1
    centre = padded[reach:]
    for place in range(len(out)):
        out[place] = _larger(centre[place] + band[0], floor)
    for near in range(1, reach + 1, 5):
        below, above = padded[reach - near - 4 :], padded[reach + near :]
        w0, w1, w2, w3, w4 = (
            band[near],
            band[near + 1],
            band[near + 2],
            band[near + 3],
            band[near + 4],
        )
        for place in range(len(out)):
            best = _larger(out[place], _larger(below[place + 4], above[place]) + w0)
            best = _larger(best, _larger(below[place + 3], above[place + 1]) + w1)
            best = _larger(best, _larger(below[place + 2], above[place + 2]) + w2)
            best = _larger(best, _larger(below[place + 1], above[place + 3]) + w3)
            out[place] = _larger(best, _larger(below[place], above[place + 4]) + w4)


@numba.njit(cache=True)
def _backward(scores: Doubles, band: Doubles, totals: Doubles) -> NDArray[np.int64]:
    bins, reach = len(totals), len(band) - 1
    states = np.empty(len(scores), np.int64)
    states[-1] = np.argmax(scores[-1])
    for frame in range(len(scores) - 2, -1, -1):
        side, place = divmod(states[frame + 1], bins)
        best, choice = -np.inf, 0
        for origin_side in range(2):
            switch = _LOG_STAY if origin_side == side else _LOG_SWITCH
            for origin in range(max(0, place - reach), min(bins, place + reach + 1)):
                score = scores[frame, origin_side, origin] + switch - totals[origin]
                score += band[abs(origin - place)]
                if score > best:
                    best, choice = score, origin_side * bins + origin
        if _largest(scores[frame].reshape(-1)) + _LOG_TINY > best:
            choice = int(np.argmax(scores[frame]))
        states[frame] = choice
    return states
