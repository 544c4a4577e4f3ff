"""pYIN (Mauch and Dixon, 2014), with the results of `librosa.pyin` 0.11.

This file finds each frame's pitch candidates, and `viterbi` picks a path through them. A
candidate's probability is a sum over 100 thresholds; with the priors in tables, that is a few
multiplications per trough and no call to SciPy.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from speechbuild_features.autocorrelation import autocorrelate
from speechbuild_features.pitch_grid import BINS_PER_SEMITONE, PitchGrid
from speechbuild_features.viterbi import Viterbi

Doubles = NDArray[np.float64]

_FRAMES_PER_BLOCK = 128
_TINY = float(np.finfo(np.float64).tiny)
_BINS_PER_OCTAVE = 12 * BINS_PER_SEMITONE
# The chance that the deepest trough is the period, for a threshold that no trough is under.
_NO_TROUGH = 0.01
# Each trough under a threshold is less likely than the one before it, by this factor.
_NEXT = float(np.exp(-2))
_EDGES = np.linspace(0, 1, 101)
_THRESHOLDS = _EDGES[1:].copy()
# Thresholds follow a Beta(2, 18) distribution, whose CDF has this closed form.
_THRESHOLD_PRIOR = np.diff(1 - (1 - _EDGES) ** 18 * (1 + 18 * _EDGES))
_PRIOR_BELOW = np.r_[0, np.cumsum(_THRESHOLD_PRIOR)]


def pyin(
    samples: NDArray[np.float32], grid: PitchGrid
) -> tuple[Doubles, NDArray[np.bool], Doubles]:
    """Return each frame's pitch in Hz (0 if unvoiced), its voicing, and the chance of voicing."""
    length, hop = grid.frame_length, grid.hop_length
    padded = np.pad(samples, (length // 2, length - length // 2))
    p_voiced = np.empty(1 + len(samples) // hop)
    decoder = Viterbi(grid.bins, grid.reach)
    for start in range(0, len(p_voiced), _FRAMES_PER_BLOCK):
        chance = p_voiced[start : start + _FRAMES_PER_BLOCK]
        block = padded[start * hop :][: (len(chance) - 1) * hop + length]
        observed = _observe(
            block,
            hop,
            autocorrelate(block, length, hop, grid.max_period + 1),
            grid.min_period,
            grid.max_period,
            grid.sample_rate / grid.fmin,
            grid.bins,
            chance,
        )
        decoder.advance(observed, chance)
    bins, voiced = decoder.best_path()
    return np.where(voiced, grid.fmin * 2 ** (bins / _BINS_PER_OCTAVE), 0), voiced, p_voiced


@numba.njit(cache=True, error_model="numpy")
def _observe(
    samples: NDArray[np.float32],
    hop: int,
    correlation: Doubles,
    min_period: int,
    max_period: int,
    lowest_pitch_period: float,
    bins: int,
    p_voiced: Doubles,
) -> Doubles:
    """Return the probability of each pitch bin in each frame. Their sums go in `p_voiced`."""
    observed = np.zeros((len(p_voiced), bins))
    normalised, totals = np.empty(max_period + 1), np.empty(max_period + 1)
    curve = normalised[min_period:]
    troughs, levels = np.empty(len(curve), np.int64), np.empty(len(curve), np.int64)
    chances, shares = np.empty(len(curve)), np.empty(len(_THRESHOLDS) + 1)
    # The first trough's share of a threshold, by the number of troughs under it.
    first_share = (1 - _NEXT) / (1 - _NEXT ** np.arange(len(curve) + 1))
    first_share[0] = 0
    for frame in range(len(p_voiced)):
        _normalised_difference(samples[frame * hop :], correlation[frame], totals, normalised)
        count = _find_troughs(curve, troughs)
        _weigh_troughs(curve, troughs[:count], first_share, levels, shares, chances)
        total = 0.0
        for number in range(count - 1, -1, -1):
            if chances[number] > 0:
                period = min_period + troughs[number] + _vertex_offset(curve, troughs[number])
                place = max(np.rint(_BINS_PER_OCTAVE * np.log2(lowest_pitch_period / period)), 0)
                # Of two troughs in one bin, the longer period's counts; above the grid, none.
                if place < bins and not observed[frame, int(place)]:
                    observed[frame, int(place)] = chances[number]
                    total += chances[number]
        p_voiced[frame] = min(total, 1)
    return observed


@numba.njit(cache=True, error_model="numpy")
def _normalised_difference(
    frame: NDArray[np.float32], correlation: Doubles, totals: Doubles, out: Doubles
) -> None:
    """YIN's difference at each lag, over its mean up to that lag."""
    energy, whole = np.float64(frame[0]) ** 2, correlation[0]
    # librosa leaves the first sample's energy out at lag 1, and so must we.
    out[1] = totals[1] = total = 2 * (whole - correlation[1])
    for lag in range(2, len(out)):
        energy += np.float64(frame[lag - 1]) ** 2
        out[lag] = difference = 2 * (whole - correlation[lag]) - energy
        totals[lag] = total = total + difference
    differences, sums = out[1:], totals[1:]
    for index in range(len(differences)):
        count = np.int32(index + 1)
        differences[index] = differences[index] * count / (sums[index] + _TINY * count)


@numba.njit(cache=True)
def _find_troughs(curve: Doubles, troughs: NDArray[np.int64]) -> int:
    last = len(curve) - 1
    troughs[0] = 0
    count = int(curve[0] < curve[1])
    for index in range(1, last):
        troughs[count] = index
        count += (curve[index] < curve[index - 1]) & (curve[index] <= curve[index + 1])
    troughs[count] = last
    return count + int(curve[last] < curve[last - 1])


@numba.njit(cache=True, fastmath={"reassoc"})
def _weigh_troughs(
    curve: Doubles,
    troughs: NDArray[np.int64],
    first_share: Doubles,
    levels: NDArray[np.int64],
    shares: Doubles,
    chances: Doubles,
) -> None:
    """Under each threshold, the troughs share its prior by a Boltzmann law on their order."""
    if not len(troughs):
        return
    shares[:] = 0
    deepest = 0
    for number, trough in enumerate(troughs):
        levels[number] = _lowest_threshold_above(curve[trough])
        shares[levels[number]] += 1
        if curve[trough] < curve[troughs[deepest]]:
            deepest = number
    under = 0
    for level in range(len(_THRESHOLDS)):
        under += int(shares[level])
        shares[level] = _THRESHOLD_PRIOR[level] * first_share[under]
    for number in range(len(troughs)):
        chance, above = 0.0, shares[levels[number] : -1]
        for level in range(len(above)):
            chance += above[level]
            above[level] *= _NEXT
        chances[number] = chance
    chances[deepest] += _NO_TROUGH * _PRIOR_BELOW[levels[deepest]]


@numba.njit(cache=True)
def _lowest_threshold_above(height: float) -> int:
    """Return that threshold's number, or the count of thresholds if there is none."""
    if not height < 1:
        return len(_THRESHOLDS)
    nearest = int(max(height, 0) * len(_THRESHOLDS) + 0.5)
    return max(0, nearest - int(height < _EDGES[nearest]))


@numba.njit(cache=True, error_model="numpy")
def _vertex_offset(curve: Doubles, index: int) -> float:
    """Where a parabola through a trough and its neighbours is lowest."""
    if index == 0 or index == len(curve) - 1:
        return 0.0
    bend: float = curve[index + 1] + curve[index - 1] - 2 * curve[index]
    slope: float = (curve[index + 1] - curve[index - 1]) / 2
    return -slope / bend if abs(slope) < abs(bend) else 0.0
