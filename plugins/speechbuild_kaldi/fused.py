"""Filter banks of one clip in one compiled kernel, for a loader, which needs them in every epoch.

Several frames go through side by side, one in each lane of a vector. So every step, the FFT's
butterflies too, is a plain loop over the lanes, on arrays that stay in the processor's cache. A
library's FFT of one short frame at a time takes longer than all of this together.
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from speechbuild_kaldi import filters
from speechbuild_kaldi.options import FbankOptions

Floats = NDArray[np.float32]
Complexes = NDArray[np.complex64]

# With fewer, the compiler unrolls the loops over them, and then makes no vectors.
_LANES = 64
_EPSILON = np.finfo(np.float32).eps


class FusedFbank:
    """Needs an FFT whose size is a power of two, and serves neither `dither` nor `use_energy`."""

    def __init__(self, options: FbankOptions, scale: float) -> None:
        """`scale` multiplies the samples."""
        self._options = options
        self._window = filters.window(options, torch.float32).numpy() * np.float32(scale)
        turns = np.arange(options.fft_size // 2 + 1) / options.fft_size
        self._twiddles = np.exp(-2j * np.pi * turns).astype(np.complex64)
        self._filters = np.ascontiguousarray(filters.mel_filters(options).T, np.float32)
        #: The first FFT bin of each filter, and the bin after its last.
        self._spans = np.zeros((len(self._filters), 2), np.int64)
        for span, weights in zip(self._spans, self._filters, strict=True):
            used = np.flatnonzero(weights)
            if len(used):
                span[:] = used[0], used[-1] + 1

    def __call__(self, samples: Floats) -> Floats:
        """Return the features as (frames, bins). A clip that is too short has no frames."""
        options = self._options
        size, shift = len(self._window), options.window_shift
        features = np.empty((options.frame_count(len(samples)), len(self._filters)), np.float32)
        if not len(features):
            return features
        if not options.snip_edges:
            reflected = np.concatenate([samples[:size][::-1], samples, samples[::-1][:size]])
            samples = reflected[size + shift // 2 - size // 2 :]
        _filter_frames(
            np.ascontiguousarray(samples),
            shift,
            options.remove_dc_offset,
            np.float32(options.preemphasis_coefficient),
            self._window,
            self._twiddles,
            options.use_power,
            self._filters,
            self._spans,
            features,
        )
        if options.use_log_fbank:
            np.log(np.maximum(features, _EPSILON, out=features), out=features)
        if options.subtract_mean:
            features -= features.mean(axis=0, dtype=np.float64)
        return features


@numba.njit(cache=True)
def _filter_frames(
    samples: Floats,
    shift: int,
    centres: bool,
    emphasis: np.float32,
    window: Floats,
    twiddles: Complexes,
    use_power: bool,
    weights: Floats,
    spans: NDArray[np.int64],
    out: Floats,
) -> None:
    """Write the output of each mel filter for each frame to `out`."""
    half = len(twiddles) - 1
    # Each has a column for each frame.
    frames = np.empty((2 * half, _LANES), np.float32)
    spare = np.empty((2 * half, _LANES), np.float32)
    sizes = np.empty((half + 1, _LANES), np.float32)
    sums = np.empty(_LANES, np.float32)
    for first in range(0, len(out), _LANES):
        lanes = min(_LANES, len(out) - first)
        for lane in range(_LANES):
            # Lanes beyond the last frame repeat it.
            frame = samples[(first + min(lane, lanes - 1)) * shift :]
            for at in range(len(window)):
                spare[at, lane] = frame[at]
        _shape(spare, centres, emphasis, window, frames)
        _measure(_transform(frames, spare, twiddles), twiddles, use_power, sizes)
        for band in range(len(weights)):
            for lane in range(_LANES):
                sums[lane] = 0
            for at in range(spans[band, 0], spans[band, 1]):
                weight = weights[band, at]
                for lane in range(_LANES):
                    sums[lane] += weight * sizes[at, lane]
            for lane in range(lanes):
                out[first + lane, band] = sums[lane]


@numba.njit(cache=True)
def _shape(raw: Floats, centres: bool, emphasis: np.float32, window: Floats, out: Floats) -> None:
    """Write the frames without their means, pre-emphasised, windowed and padded, to `out`."""
    means = np.zeros(_LANES, np.float32)
    if centres:
        totals = np.zeros(_LANES, np.float64)
        for at in range(len(window)):
            for lane in range(_LANES):
                totals[lane] += raw[at, lane]
        for lane in range(_LANES):
            means[lane] = totals[lane] / len(window)
    for at in range(len(window)):
        before, weight = max(at - 1, 0), window[at]
        for lane in range(_LANES):
            own, previous = raw[at, lane] - means[lane], raw[before, lane] - means[lane]
            out[at, lane] = (own - emphasis * previous) * weight
    for at in range(len(window), len(out)):
        for lane in range(_LANES):
            out[at, lane] = 0


@numba.njit(cache=True)
def _transform(source: Floats, target: Floats, twiddles: Complexes) -> Floats:
    """Return the FFT of complex numbers whose real and imaginary parts alternate down the rows.

    This is Stockham's, which goes back and forth between the two arrays and ends up in order.
    """
    half = len(source) // 2
    stride = 2
    while stride <= half:
        for group in range(0, half, stride):
            cos, sin = twiddles[group].real, twiddles[group].imag
            for at in range(group, group + stride, 2):
                far, to = at + half, at + group
                for lane in range(_LANES):
                    real, imag = source[at, lane], source[at + 1, lane]
                    far_real, far_imag = source[far, lane], source[far + 1, lane]
                    target[to, lane], target[to + 1, lane] = real + far_real, imag + far_imag
                    real, imag = real - far_real, imag - far_imag
                    target[to + stride, lane] = real * cos - imag * sin
                    target[to + stride + 1, lane] = real * sin + imag * cos
        source, target = target, source
        stride *= 2
    return source


@numba.njit(cache=True)
def _measure(packed: Floats, twiddles: Complexes, use_power: bool, out: Floats) -> None:
    """Write each bin's power or magnitude, given the FFT of the samples taken as complex pairs."""
    rows = len(packed)
    for at in range(len(out)):
        own, mirror = 2 * at % rows, (rows - 2 * at) % rows
        cos, sin = twiddles[at].real, twiddles[at].imag
        for lane in range(_LANES):
            # Twice the spectra of the even samples and of the odd samples.
            even_real = packed[own, lane] + packed[mirror, lane]
            even_imag = packed[own + 1, lane] - packed[mirror + 1, lane]
            odd_real = packed[own + 1, lane] + packed[mirror + 1, lane]
            odd_imag = packed[mirror, lane] - packed[own, lane]
            real = even_real + (odd_real * cos - odd_imag * sin)
            imag = even_imag + (odd_real * sin + odd_imag * cos)
            out[at, lane] = (real * real + imag * imag) * np.float32(0.25)
        if not use_power:
            for lane in range(_LANES):
                out[at, lane] = np.sqrt(out[at, lane])
