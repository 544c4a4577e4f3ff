"""Finds the frequency at which a clip's sound ends, whatever its sample rate says."""

import numpy as np

from speechbuild_quality.spectrogram import ROUNDING_POWER, Spectrogram, decibels, sum_bands

_BAND_BINS = 2
# A band's level is that of its louder frames, but not of the few that hold a click or a cut.
_LOUD_SHARE = 0.9
# Nothing counts this far under the strongest band, or this close to the rounding of 16 bits.
_RANGE_DB, _OVER_ROUNDING_DB = 80, 9
# A filter's edge falls this far within so many Hz, to a level this far under the strongest band.
_EDGE_DB, _EDGE_HZ, _STOPPED_DB = 20, 750, 45
# A voice alone can fall as steeply under this frequency.
_LOWEST_EDGE_HZ = 1500


def measure_bandwidth(spectrogram: Spectrogram) -> float:
    """Return the frequency in Hz of the lowest filter's edge, or else of the highest sound."""
    frequencies = spectrogram.frequencies
    bands = sum_bands(spectrogram.power, _BAND_BINS)
    rank = int(_LOUD_SHARE * (len(bands) - 1))
    levels = decibels(np.partition(bands, rank, axis=0)[rank])
    band_hz = _BAND_BINS * frequencies[1]
    # The highest level at or over each band, so that a gap between formants is no edge.
    beyond = np.maximum.accumulate(levels[::-1])[::-1]
    rounding = decibels(ROUNDING_POWER / len(levels))
    floor = max(beyond[0] - _RANGE_DB, rounding + _OVER_ROUNDING_DB)
    span = round(_EDGE_HZ / band_hz)
    before, after = beyond[:-span], beyond[span:]
    is_edge = (before - after >= _EDGE_DB) & (after <= beyond[0] - _STOPPED_DB)
    is_edge[: round(_LOWEST_EDGE_HZ / band_hz)] = False
    if is_edge.any():
        floor = max(floor, before[is_edge.argmax()] - _EDGE_DB)
    count = np.count_nonzero(beyond > floor)
    return float(frequencies[-1] if count == len(levels) else count * band_hz)
