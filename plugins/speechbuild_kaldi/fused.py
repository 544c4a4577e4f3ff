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
    sizes = np.empty((half + 1, _LANES), np.float32)
    sums = np.empty(_LANES, np.float32)
    # A column for each hop. A frame runs down its own column, and on through the next ones.
    hops = np.zeros((shift, _LANES + len(window) // shift), np.float32)
    places = _reverse_bits(half)
    for first in range(0, len(out), _LANES):
        lanes = min(_LANES, len(out) - first)
        for column in range(hops.shape[1]):
            hop = samples[(first + column) * shift : (first + column + 1) * shift]
            for at in range(len(hop)):
                hops[at, column] = hop[at]
        _shape(hops, centres, emphasis, window, frames)
        _transform(frames, twiddles)
        _measure(frames, places, twiddles, use_power, sizes)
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
def _shape(hops: Floats, centres: bool, emphasis: np.float32, window: Floats, out: Floats) -> None:
    """Write the frames without their means, pre-emphasised, windowed and padded, to `out`."""
    shift = len(hops)
    means = np.zeros(_LANES, np.float32)
    if centres:
        totals = np.zeros(_LANES, np.float64)
        for at in range(len(window)):
            row = hops[at % shift, at // shift :]
            for lane in range(_LANES):
                totals[lane] += row[lane]
        for lane in range(_LANES):
            means[lane] = totals[lane] / len(window)
    for at in range(len(window)):
        before, weight = max(at - 1, 0), window[at]
        row, row_before = hops[at % shift, at // shift :], hops[before % shift, before // shift :]
        for lane in range(_LANES):
            own, previous = row[lane] - means[lane], row_before[lane] - means[lane]
            out[at, lane] = (own - emphasis * previous) * weight
    for at in range(len(window), len(out)):
        for lane in range(_LANES):
            out[at, lane] = 0


@numba.njit(cache=True)
def _transform(rows: Floats, twiddles: Complexes) -> None:
    """Take the FFT of complex numbers whose real and imaginary parts alternate down the rows.

    It works in place, and leaves the bins in bit-reversed order. It finishes each half before it
    starts on the other, so that most butterflies find their rows in the innermost cache.
    """
    for start in range(0, len(rows), 4):
        # The largest part that begins here, and then its first half, and so on.
        size = start & -start if start else len(rows)
        while size >= 4:
            for offset in range(0, size // 2, 2):
                twiddle = twiddles[offset * len(rows) // size]
                near, far = start + offset, start + offset + size // 2
                real, imag, far_real, far_imag = (
                    rows[near],
                    rows[near + 1],
                    rows[far],
                    rows[far + 1],
                )
                for lane in range(_LANES):
                    a, b, c, d = real[lane], imag[lane], far_real[lane], far_imag[lane]
                    real[lane], imag[lane] = a + c, b + d
                    far_real[lane] = (a - c) * twiddle.real - (b - d) * twiddle.imag
                    far_imag[lane] = (a - c) * twiddle.imag + (b - d) * twiddle.real
            size //= 2


@numba.njit(cache=True)
def _reverse_bits(count: int) -> NDArray[np.int64]:
    """Return where `_transform` leaves each of `count` bins."""
    places = np.zeros(count, np.int64)
    for at in range(1, count):
        places[at] = places[at // 2] // 2 + at % 2 * (count // 2)
    return places


@numba.njit(cache=True)
def _measure(
    packed: Floats, places: NDArray[np.int64], twiddles: Complexes, use_power: bool, out: Floats
) -> None:
    """Write each bin's power or magnitude, given the FFT of the samples taken as complex pairs."""
    for at in range(len(out)):
        own, mirror = 2 * places[at % len(places)], 2 * places[-at]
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
