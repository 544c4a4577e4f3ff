"""pYIN (Mauch and Dixon, 2014), with the results of `librosa.pyin` 0.11.

This file finds each frame's pitch candidates, and `viterbi` picks a path through them. A
candidate's probability is a sum over 100 thresholds; with the priors in tables, that is a few
multiplications per trough and no call to SciPy.
"""

import numba
import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speechbuild_features.pitch_grid import BINS_PER_SEMITONE, PitchGrid
from speechbuild_features.viterbi import Decoder

Doubles = NDArray[np.float64]

_FRAMES_PER_BLOCK = 32
_TINY = float(np.finfo(np.float64).tiny)
_BINS_PER_OCTAVE = 12 * BINS_PER_SEMITONE
# The chance that the deepest trough is the period, for a threshold that no trough is under.
_NO_TROUGH = 0.01
# Each trough under a threshold is less likely than the one before it, by a factor e**2.
_DECAY = 2.0
_EDGES = np.linspace(0, 1, 101)
_THRESHOLDS = _EDGES[1:].copy()
# Thresholds follow a Beta(2, 18) distribution, whose CDF has this closed form.
_THRESHOLD_PRIOR = np.diff(1 - (1 - _EDGES) ** 18 * (1 + 18 * _EDGES))


def pyin(
    samples: NDArray[np.float32], grid: PitchGrid
) -> tuple[Doubles, NDArray[np.bool], Doubles]:
    """Per frame: the pitch in Hz (0 if unvoiced), whether it is voiced, and the chance of that."""
    half = grid.frame_length // 2
    padded = np.pad(samples, (half, grid.frame_length - half))
    frames = sliding_window_view(padded, grid.frame_length)[:: grid.hop_length]
    p_voiced = np.empty(len(frames))
    decoder = Decoder(len(frames), grid.bins, grid.reach)
    size = scipy.fft.next_fast_len(grid.frame_length + grid.max_period, real=True)
    for start in range(0, len(frames), _FRAMES_PER_BLOCK):
        block = frames[start : start + _FRAMES_PER_BLOCK].astype(np.float64)
        spectrum = scipy.fft.rfft(block, size)
        _square_magnitudes(spectrum)
        correlation = scipy.fft.irfft(spectrum, size, overwrite_x=True)
        observed = _observe(
            block,
            correlation,
            grid.min_period,
            grid.max_period,
            grid.sample_rate / grid.fmin,
            grid.bins,
        )
        chance = p_voiced[start : start + len(block)]
        np.minimum(observed.sum(axis=1), 1, out=chance)
        decoder.advance(observed, chance)
    bins, voiced = decoder.best_path()
    return np.where(voiced, grid.fmin * 2 ** (bins / _BINS_PER_OCTAVE), 0), voiced, p_voiced


@numba.njit(cache=True)
def _square_magnitudes(spectrum: NDArray[np.complex128]) -> None:
    flat = spectrum.reshape(-1)
    for index in range(len(flat)):
        flat[index] = flat[index].real ** 2 + flat[index].imag ** 2


@numba.njit(cache=True, error_model="numpy")
def _observe(
    frames: Doubles,
    correlation: Doubles,
    min_period: int,
    max_period: int,
    lowest_pitch_period: float,
    bins: int,
) -> Doubles:
    """The probability of each pitch bin in each frame."""
    observed = np.zeros((len(frames), bins))
    normalised = np.empty(max_period + 1)
    curve = normalised[min_period:]
    troughs = np.empty(len(curve), np.int64)
    chances = np.empty(len(curve))
    rank_prior = np.exp(-_DECAY * np.arange(len(curve) + 1))
    for frame in range(len(frames)):
        _normalised_difference(frames[frame], correlation[frame], normalised)
        count = _find_troughs(curve, troughs)
        _weigh_troughs(curve, troughs[:count], rank_prior, chances)
        for number in range(count):
            if chances[number] > 0:
                period = min_period + troughs[number] + _vertex_offset(curve, troughs[number])
                place = max(np.rint(_BINS_PER_OCTAVE * np.log2(lowest_pitch_period / period)), 0)
                # Of two troughs in one bin, the longer period's counts; above the grid, none.
                if place < bins:
                    observed[frame, int(place)] = chances[number]
    return observed


@numba.njit(cache=True, error_model="numpy")
def _normalised_difference(frame: Doubles, correlation: Doubles, out: Doubles) -> None:
    """YIN's difference at each lag, over its mean up to that lag."""
    energy = frame[0] ** 2
    # librosa leaves the first sample's energy out at lag 1, and so must we.
    total = 2 * (correlation[0] - correlation[1])
    out[1] = total / (total + _TINY)
    for lag in range(2, len(out)):
        energy += frame[lag - 1] ** 2
        difference = 2 * (correlation[0] - correlation[lag]) - energy
        total += difference
        out[lag] = difference / (total / lag + _TINY)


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


@numba.njit(cache=True, error_model="numpy")
def _weigh_troughs(
    curve: Doubles, troughs: NDArray[np.int64], rank_prior: Doubles, chances: Doubles
) -> None:
    """Under each threshold, the troughs share its prior by a Boltzmann law on their order."""
    if not len(troughs):
        return
    levels = len(_THRESHOLDS)
    heights = curve[troughs]
    # The lowest threshold that each trough is under; `levels` if none.
    first = np.searchsorted(_THRESHOLDS, heights, side="right")
    share = np.zeros(levels + 1)
    for level in first:
        share[level] += 1
    under = 0
    for level in range(levels):
        under += int(share[level])
        if under:
            share[level] = _THRESHOLD_PRIOR[level] * (1 - rank_prior[1]) / (1 - rank_prior[under])
    for number, level in enumerate(first):
        chance = 0.0
        for above in range(level, levels):
            chance += share[above]
            share[above] *= rank_prior[1]
        chances[number] = chance
    deepest = np.argmin(heights)
    chances[deepest] += _NO_TROUGH * _THRESHOLD_PRIOR[: first[deepest]].sum()


@numba.njit(cache=True, error_model="numpy")
def _vertex_offset(curve: Doubles, index: int) -> float:
    """Where a parabola through a trough and its neighbours is lowest."""
    if index == 0 or index == len(curve) - 1:
        return 0.0
    bend: float = curve[index + 1] + curve[index - 1] - 2 * curve[index]
    slope: float = (curve[index + 1] - curve[index - 1]) / 2
    return -slope / bend if abs(slope) < abs(bend) else 0.0
