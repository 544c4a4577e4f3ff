"""An acoustic fingerprint: a coarse spectrogram, and a 128-bit code at each of its peaks.

The codes find candidates through an index. The spectrogram then decides. Both cover only the
telephone band, which every codec and sample rate keeps.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speechbuild import Array, Audio, Step

FRAMES_PER_SECOND = 100
STEPS_PER_DB = 2
#: The frames by which a peak may move in a copy.
JITTER = 2
#: A landmark is a row of int64: its frame, and the two halves of its code.
Landmarks = NDArray[np.int64]
#: The level of each frame and band, in steps above `_FLOOR_DB`.
Levels = NDArray[np.uint8]

_RATE = 8000
_WINDOW = 512
_BANDS = 24
_FLOOR_DB = -115
_FRAMES_PER_BLOCK = 2000
#: A peak is the loudest frame within this many on each side.
_PEAK_RADIUS = 8
#: A short clip has few chances to meet its copy, so its lesser peaks count too.
_SHORT_FRAMES, _SHORT_PEAK_RADIUS = 250, 3
#: A peak under this share of the highest within a second, 28 dB down, is the noise of a pause.
_MIN_PEAK_SHARE = 0.2
#: A code describes this many frames on each side of its peak.
_PATCH_RADIUS = 18
_PATCH_RANGE_DB = 35
#: Hum, hiss and silence vary less than this over a patch, and get no landmark.
_MIN_VARIATION_DB = 3


class Fingerprint(Step):
    """The fingerprint that `dedupe` compares."""

    name = "fingerprint"
    version = 1
    reads = ("audio",)
    optional_reads = ("speed_factor",)
    writes = (Array("_dedupe_levels"), Array("_dedupe_landmarks"))
    libraries = ("numpy", "scipy", "soxr")

    def process(self, audio: Audio, speed_factor: Any) -> dict[str, Any]:
        """Return the fingerprint. A copy made by `speed` gets that of its original."""
        original = Audio(audio.samples, round(audio.sample_rate / speed_of(speed_factor)))
        levels = band_levels(original)
        return {"_dedupe_levels": levels, "_dedupe_landmarks": find_landmarks(levels)}


def speed_of(speed_factor: Any) -> float:
    """Return a row's `speed_factor`, or 1 if it has none that `speed` could have written."""
    if isinstance(speed_factor, int | float) and 0.25 <= speed_factor <= 4:
        return float(speed_factor)
    return 1.0


def band_levels(audio: Audio) -> Levels:
    """Return the spectrogram, in mel bands from 300 to 3,400 Hz."""
    samples = audio.resampled(_RATE).samples
    # No frame reaches over an end, where even a steady sound would seem to change.
    samples = np.pad(samples, (0, max(_WINDOW - len(samples), 0)))
    frames = sliding_window_view(samples, _WINDOW)[:: _RATE // FRAMES_PER_SECOND]
    window = np.hanning(_WINDOW) / (_WINDOW / 4)
    hertz = np.geomspace(300 + 700, 3400 + 700, _BANDS + 1) - 700
    edges = np.rint(hertz * _WINDOW / _RATE).astype(int)
    blocks = []
    for start in range(0, len(frames), _FRAMES_PER_BLOCK):
        power = np.abs(np.fft.rfft(frames[start : start + _FRAMES_PER_BLOCK] * window)) ** 2
        blocks.append(np.add.reduceat(power, edges, axis=1)[:, :-1])
    decibels = 10 * np.log10(np.concatenate(blocks) + 10 ** (_FLOOR_DB / 10))
    return np.asarray(np.rint((decibels - _FLOOR_DB) * STEPS_PER_DB).clip(0, 255), np.uint8)


def find_landmarks(levels: Levels) -> Landmarks:
    """Return a landmark for each peak of loudness, which is about one for each syllable.

    Peaks move with the audio, so a new cut keeps them. A code is the signs of the lowest terms of
    the DCT of the patch around its peak. The terms that are constant in time are left out, so gain
    and equalisation change no code.
    """
    from scipy.fft import dctn
    from scipy.ndimage import maximum_filter1d

    decibels = levels.astype(np.float32) / STEPS_PER_DB
    loudness = (10 ** (decibels / 40)).sum(axis=1)
    radius = _SHORT_PEAK_RADIUS if len(levels) < _SHORT_FRAMES else _PEAK_RADIUS
    is_peak = loudness == maximum_filter1d(loudness, 2 * radius + 1)
    is_peak &= loudness > _MIN_PEAK_SHARE * maximum_filter1d(loudness, 2 * FRAMES_PER_SECOND + 1)
    peaks = np.flatnonzero(is_peak & (np.diff(loudness, prepend=0) > 0))
    around = peaks[:, None] + np.arange(-_PATCH_RADIUS, _PATCH_RADIUS + 1)
    patches = decibels[around.clip(0, len(levels) - 1)]
    patches = np.maximum(patches, patches.max(axis=(1, 2), keepdims=True) - _PATCH_RANGE_DB)
    varies = patches.std(axis=1).max(axis=1) >= _MIN_VARIATION_DB
    # A root of the power gives more weight than decibels do to the loud cells, which codecs keep.
    signs = dctn(10 ** (patches[varies] / 80), axes=(1, 2))[:, 1:9, 2:18] > 0
    codes = np.packbits(signs.reshape(-1, 128), axis=1).view("<i8")
    return np.column_stack([peaks[varies], codes])
