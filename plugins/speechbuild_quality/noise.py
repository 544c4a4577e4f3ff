"""Tells speech from the noise under it, which shows wherever speech leaves a band free."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d
from scipy.special import gammaincinv

from speechbuild_quality.spectrogram import (
    HOP_SECONDS,
    ROUNDING_POWER,
    Spectrogram,
    decibels,
    sum_bands,
)

LOWEST_SNR_DB = -20.0
# Steady rumble under this is hardly heard, and many good recordings have it.
_LOWEST_HZ = 60
# The noise in a band of so many bins is read from this share of its quietest pairs of frames.
_BAND_BINS, _QUIET_SHARE = 4, 0.03
# Bins and frames overlap, so a band in a pair of frames has this many independent values.
_INDEPENDENT_VALUES = 4.7
# Noise may come and go, so each stretch of a long clip has its own.
_STRETCH_FRAMES = round(15 / HOP_SECONDS)
# A shorter clip may have no pause at all.
_SHORT_FRAMES = round(1.5 / HOP_SECONDS)
# These span the gap between two harmonics of any voice.
_WIDE_BAND_BINS, _GAP_SHARE = 12, 0.1
# This passes what is under about 8 Hz, where a microphone at rest gives nothing.
_SWING_WINDOW = np.hanning(8)[1:-1]
# A voice can move the baseline by this share of its own power.
_VOICE_SWING_SHARE = 1e-3
# As in ITU-T P.56, speech is active down to 16 dB under its level, and through gaps of 0.2 s.
_ACTIVE_SHARE, _HANGOVER_FRAMES = 10**-1.6, round(0.2 / HOP_SECONDS)
# A silent frame is this far under the loudest speech, or less than this far over the noise.
_PAUSE_DB, _OVER_NOISE_DB = 35, 3


def measure_noise(spectrogram: Spectrogram) -> tuple[float, float]:
    """Return the level of active speech over that of the noise in dB, and the share of silence."""
    power = spectrogram.power[:, np.searchsorted(spectrogram.frequencies, _LOWEST_HZ) :]
    totals = power.sum(axis=1, dtype=np.float64)
    stretches = np.array_split(power, 1 + len(power) // _STRETCH_FRAMES)
    noise = float(np.mean([_noise_in_pauses(each) for each in stretches]))
    if len(power) < _SHORT_FRAMES:
        noise = min(noise, _noise_between_harmonics(power))
    noise = max(noise, ROUNDING_POWER)
    sounding = (1 - spectrogram.silent_share) * _share_of_sound(totals, noise)
    speech = _active_speech(totals, noise)
    swing = max(0.0, _swing(spectrogram.offsets) - _VOICE_SWING_SHARE * speech)
    snr = decibels(speech / (noise + swing))
    return max(LOWEST_SNR_DB, float(snr)), 1 - sounding


def _noise_in_pauses(power: NDArray[np.float32]) -> float:
    """Return the noise's power, from each band's quietest moments."""
    # The first and last frames may be faded.
    if len(power) > 8:
        power = power[1:-1]
    bands = sum_bands(power, _BAND_BINS)
    if len(bands) > 1:
        bands = (bands[:-1] + bands[1:]) / 2
    rank = int(_QUIET_SHARE * len(bands))
    quiet = np.partition(bands, rank, axis=0)[rank].sum(dtype=np.float64)
    # How far under its mean steady noise is at that rank, by the gamma distribution.
    share = (rank + 0.7) / (len(bands) + 0.4)
    return float(quiet * _INDEPENDENT_VALUES / gammaincinv(_INDEPENDENT_VALUES, share))


def _noise_between_harmonics(power: NDArray[np.float32]) -> float:
    """Return the noise's power, from the weakest bins of all frames in each wide band."""
    count = power.shape[1] // _WIDE_BAND_BINS
    bands = power.T[: count * _WIDE_BAND_BINS].reshape(count, -1)
    rank = int(_GAP_SHARE * bands.shape[1])
    weak = np.partition(bands, rank, axis=1)[:, rank].sum(dtype=np.float64)
    # One bin of noise has an exponential distribution.
    return float(weak * _WIDE_BAND_BINS / -np.log1p(-_GAP_SHARE))


def _swing(offsets: NDArray[np.float32]) -> float:
    """Return the power with which the baseline moves, as it does in wind or at a knock."""
    if len(offsets) <= len(_SWING_WINDOW):
        return 0.0
    return float(np.convolve(offsets, _SWING_WINDOW / _SWING_WINDOW.sum(), "valid").var())


def _active_speech(totals: NDArray[np.float64], noise: float) -> float:
    """Return the power of the speech alone, without its pauses."""
    speech = max(0.0, float(totals.mean()) - noise)
    is_loud = totals > noise + min(speech, max(noise / 2, _ACTIVE_SHARE * speech))
    activity = float(maximum_filter1d(is_loud, 2 * _HANGOVER_FRAMES + 1).mean())
    return speech / (activity or 1)


def _share_of_sound(totals: NDArray[np.float64], noise: float) -> float:
    levels = decibels(totals)
    # A click is louder than speech, but does not last half a second.
    loud = np.sort(levels)[-min(round(0.5 / HOP_SECONDS), len(levels) // 4 + 1)]
    return float(np.mean(levels > max(loud - _PAUSE_DB, decibels(noise) + _OVER_NOISE_DB)))
