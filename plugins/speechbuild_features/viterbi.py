"""The exact Viterbi path through pYIN's states: each pitch bin, voiced or unvoiced.

A transition is a voicing switch times a narrow triangular band over pitch. So the switch is folded
in first, and what remains is a maximum over the band, which vectorises. A jump beyond the band
costs log(tiny), not infinity: one maximum per frame covers them all. No back-pointers are kept;
the way back searches just the band of the one state that it is on.

Most voiced states are left out, at no loss. If one is over 99² times less likely than the unvoiced
state of its bin, any path through it does better to switch out and back in.

Scores take 5 kB a frame. So beyond a clip's first minutes, each block keeps only what its scores
came from, and the way back computes them again.
"""

import math
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_TINY = float(np.finfo(np.float64).tiny)
_LOG_TINY = math.log(_TINY)
_LOG_STAY = math.log(0.99)
_LOG_SWITCH = math.log(0.01)
_NEGLIGIBLE = 1 / 100**2
_KEPT_BLOCKS = 128

# Without a case for NaN, a maximum is one vector instruction.
_compile = numba.njit(cache=True, fastmath={"nnan", "nsz"})


class _Scores(NamedTuple):
    """The best score of each state that counts, for some frames."""

    #: (frames, bins)
    unvoiced: Doubles
    #: Where each frame's part of the next two begins, and where the last ends.
    starts: NDArray[np.int64]
    places: NDArray[np.int32]
    voiced: Doubles


class _Checkpoint(NamedTuple):
    """The search's state before some frames, and their observations without the zeros."""

    leaving: Doubles
    floor: float
    p_voiced: Doubles
    places: NDArray[np.intp]
    chances: Doubles


class Viterbi:
    """Takes frames in order, and then gives the best path. `reach` is a multiple of 5."""

    def __init__(self, bins: int, reach: int) -> None:
        self._band, self._totals = _band(bins, reach)
        self._blocks: list[_Scores | _Checkpoint] = []
        # The best score with which to leave each bin: for a voiced state, and for an unvoiced one.
        self._leaving = np.full((2, bins + 2 * reach), -np.inf)
        # The score with which any state can be reached. At first all states are alike.
        self._floor = 0.0

    def advance(self, observed: Doubles, p_voiced: Doubles) -> None:
        """Take in the next frames: each pitch bin's probability, and the chance of voicing."""
        checkpoint = None
        if len(self._blocks) >= _KEPT_BLOCKS:
            places = np.flatnonzero(observed != 0)
            chances = observed.ravel()[places]
            checkpoint = _Checkpoint(self._leaving.copy(), self._floor, p_voiced, places, chances)
        scores, self._floor = _forward(
            observed, p_voiced, self._leaving, self._floor, self._band, self._totals
        )
        self._blocks.append(checkpoint or _Scores(*scores))

    def best_path(self) -> tuple[NDArray[np.int64], NDArray[np.bool]]:
        """Return each frame's pitch bin on the best path, and whether the frame is voiced."""
        parts = [np.array([-1])]
        for block in reversed(self._blocks):
            scores = self._scores_of(block)
            parts.append(_backward(*scores, parts[-1][0], self._band, self._totals))
        unvoiced, bins = np.divmod(np.concatenate(parts[:0:-1]), len(self._totals))
        return bins, unvoiced == 0

    def _scores_of(self, block: _Scores | _Checkpoint) -> _Scores:
        if isinstance(block, _Scores):
            return block
        observed = np.zeros((len(block.p_voiced), len(self._totals)))
        observed.ravel()[block.places] = block.chances
        scores, _ = _forward(
            observed, block.p_voiced, block.leaving.copy(), block.floor, self._band, self._totals
        )
        return _Scores(*scores)


@cache
def _band(bins: int, reach: int) -> tuple[Doubles, Doubles]:
    """The log weight of each move, and of each bin's total, which is less near the edges."""
    triangle = 1 - np.abs(np.arange(-reach, reach + 1)) / (reach + 1)
    return np.log(triangle), np.log(np.convolve(np.ones(bins), triangle, mode="same"))


@numba.njit(inline="always")
def _larger(left: float, right: float) -> float:
    return left if left > right else right


@_compile
def _forward(
    observed: Doubles,
    p_voiced: Doubles,
    leaving: Doubles,
    floor: float,
    band: Doubles,
    totals: Doubles,
) -> tuple[tuple[Doubles, NDArray[np.int64], NDArray[np.int32], Doubles], float]:
    (frames, bins), reach = observed.shape, len(band) // 2
    unvoiced, starts = np.empty((frames, bins)), np.zeros(frames + 1, np.int64)
    places, voiced = np.empty(observed.size, np.int32), np.empty(observed.size)
    to_voiced, to_unvoiced = leaving[0, reach:], leaving[1, reach:]
    count = 0
    for frame in range(frames):
        chances, scores = observed[frame], unvoiced[frame]
        otherwise = (1 - p_voiced[frame]) / bins + _TINY
        least = otherwise * _NEGLIGIBLE if otherwise > _TINY else 0.0
        for place in range(bins):
            if chances[place] >= least:
                arriving = _best_sum(leaving[0, place:], band, floor)
                places[count], voiced[count] = place, arriving + math.log(chances[place] + _TINY)
                count += 1
        starts[frame + 1] = count
        _spread(leaving[1], band[reach:], floor, scores)
        best, log_otherwise = -np.inf, math.log(otherwise)
        for place in range(bins):
            scores[place] += log_otherwise
            best = _larger(best, scores[place])
        for place in range(bins):
            to_voiced[place] = scores[place] + _LOG_SWITCH - totals[place]
            to_unvoiced[place] = scores[place] + _LOG_STAY - totals[place]
        for number in range(starts[frame], count):
            at, score = places[number], voiced[number]
            best = _larger(best, score)
            to_voiced[at] = _larger(to_voiced[at], score + _LOG_STAY - totals[at])
            to_unvoiced[at] = _larger(to_unvoiced[at], score + _LOG_SWITCH - totals[at])
        floor = best + _LOG_TINY
    return (unvoiced, starts, places[:count].copy(), voiced[:count].copy()), floor


@_compile
def _best_sum(values: Doubles, weights: Doubles, best: float) -> float:
    for at in range(len(weights)):
        best = _larger(best, values[at] + weights[at])
    return best


@_compile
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


@_compile
def _backward(
    unvoiced: Doubles,
    starts: NDArray[np.int64],
    places: NDArray[np.int32],
    voiced: Doubles,
    state: int,
    band: Doubles,
    totals: Doubles,
) -> NDArray[np.int64]:
    """The path to `state`, or to the end if that is -1. Voiced states come first, and win ties."""
    (frames, bins), reach = unvoiced.shape, len(band) // 2
    states = np.empty(frames, np.int64)
    for frame in range(frames - 1, -1, -1):
        scores, best, choice = unvoiced[frame], -np.inf, 0
        top = -np.inf
        for at in range(bins):
            top = _larger(top, scores[at])
        is_unvoiced, place = divmod(state, bins)
        for number in range(starts[frame], starts[frame + 1]):
            top, at = _larger(top, voiced[number]), places[number]
            if abs(at - place) <= reach:
                score = voiced[number] + (_LOG_SWITCH if is_unvoiced else _LOG_STAY) - totals[at]
                score += band[reach + at - place]
                if score > best:
                    best, choice = score, at
        for at in range(max(0, place - reach), min(bins, place + reach + 1)):
            score = scores[at] + (_LOG_STAY if is_unvoiced else _LOG_SWITCH) - totals[at]
            score += band[reach + at - place]
            if score > best:
                best, choice = score, bins + at
        if state < 0 or top + _LOG_TINY > best:
            choice = bins + np.argmax(scores)
            for number in range(starts[frame + 1] - 1, starts[frame] - 1, -1):
                if voiced[number] == top:
                    choice = places[number]
        states[frame] = state = choice
    return states
