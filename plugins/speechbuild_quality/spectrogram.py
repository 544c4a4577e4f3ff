"""The short-time spectrum that the scores for noise, silence and bandwidth share."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from speechbuild import Audio

#: A frame is two hops long.
HOP_SECONDS = 0.016
#: The power of the error that rounding to 16 bits makes.
ROUNDING_POWER = 2.0**-30 / 12
# Dither spans three values of 16 bits, and is no sound.
_SILENT_RANGE = 2.5 / 32768
_RINGING_HOPS = 2
# So few stay in the processor's cache.
_BLOCK_FRAMES = 32


class Spectrogram(NamedTuple):
    """The frames of a clip that are not digital silence."""

    #: (frames, bins). A frame's bins sum to its mean square.
    power: NDArray[np.float32]
    #: Each bin's frequency in Hz.
    frequencies: NDArray[np.float64]
    #: The share of the clip that was left out as digital silence.
    silent_share: float
    #: The mean of the samples in each frame, which `power` leaves out.
    offsets: NDArray[np.float32]


def compute_spectrogram(audio: Audio) -> Spectrogram:
    """Return the spectrum of each frame that has sound. An offset from zero is no sound."""
    hop = scipy.fft.next_fast_len(round(HOP_SECONDS * audio.sample_rate), real=True)
    size = 2 * hop
    frequencies = np.arange(hop + 1) * (audio.sample_rate / size)
    samples = audio.samples
    if len(samples) < size:
        samples = np.resize(samples, size)
    halves = samples[: len(samples) // hop * hop].reshape(-1, hop)
    has_sound = np.ptp(halves, axis=1) > _SILENT_RANGE
    # A constant rings at both ends once it is resampled.
    if len(halves) > 4 * _RINGING_HOPS and not has_sound[_RINGING_HOPS:-_RINGING_HOPS].any():
        has_sound[:] = False
    # A frame that is half padding would pass for a quiet pause.
    is_kept = has_sound[:-1] & has_sound[1:]
    if not is_kept.any():
        is_kept = has_sound[:-1] | has_sound[1:]
    kept = np.flatnonzero(is_kept)
    window = np.hanning(size + 1)[:-1]
    window = (window / np.sqrt(hop * np.square(window).sum())).astype(np.float32)
    frames = sliding_window_view(samples, size)[::hop]
    power = np.empty((len(kept), hop + 1), np.float32)
    means = halves.mean(axis=1)
    offsets = (means[kept] + means[kept + 1]) / 2
    for at in range(0, len(kept), _BLOCK_FRAMES):
        part = slice(at, at + _BLOCK_FRAMES)
        block = frames[kept[part]]
        block -= offsets[part, None]
        block *= window
        squares = np.square(scipy.fft.rfft(block).view(np.float32))
        np.add(squares[:, ::2], squares[:, 1::2], out=power[part])
    return Spectrogram(power, frequencies, 1 - float(has_sound.mean()), offsets)


def sum_bands(power: NDArray[np.float32], bins: int) -> NDArray[np.float32]:
    """Return each frame's sums of so many adjacent bins. Bins that are left over are left out."""
    end = power.shape[1] // bins * bins
    return reduce(np.add, (power[:, first:end:bins] for first in range(bins)))


def decibels(power: ArrayLike) -> NDArray[np.float64]:
    """Return powers in dB, with a floor far under that of 16-bit audio."""
    return 10 * np.log10(np.asarray(power, np.float64) + 1e-20)
