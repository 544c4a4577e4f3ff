"""Kaldi's window functions and mel filters."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from speechbuild_kaldi.options import FbankOptions

_FILTERS_PER_BAND = 16


def window(options: FbankOptions, dtype: torch.dtype) -> torch.Tensor:
    """Return the window in the samples' precision, since its rounding shows in quiet bins."""
    size = options.window_size
    if options.window_type == "rectangular":
        return torch.ones(size, dtype=dtype)
    if options.window_type == "hamming":
        return torch.hamming_window(size, periodic=False, dtype=dtype)
    if options.window_type == "blackman":
        weights = [options.blackman_coeff, 0.5, 0.5 - options.blackman_coeff]
        return torch.signal.windows.general_cosine(size, a=weights, dtype=dtype)
    hann = torch.hann_window(size, periodic=False, dtype=dtype)
    return hann**0.85 if options.window_type == "povey" else hann


def mel_filters(options: FbankOptions) -> NDArray[np.float64]:
    """Return triangles on the mel scale, as (FFT bins, mel bins)."""
    low, high = options.low_freq, options.top_frequency
    edges = np.linspace(_mel(low), _mel(high), options.num_mel_bins + 2)
    if options.vtln_warp != 1:
        knees = np.array(options.vtln_knees)
        hertz = 700 * np.expm1(edges / 1127)
        edges = _mel(np.interp(hertz, [low, *knees, high], [low, *knees / options.vtln_warp, high]))
    bins = _mel(np.fft.rfftfreq(options.fft_size, 1 / options.sample_rate))
    triangles = [np.interp(bins, edges[at : at + 3], [0, 1, 0]) for at in range(len(edges) - 2)]
    return np.stack(triangles, axis=1)


class MelBanks:
    """Applies the mel filters. On a CPU it skips most of their zeros, by taking a few at a time."""

    def __init__(self, options: FbankOptions, device: torch.device, dtype: torch.dtype) -> None:
        weights = mel_filters(options)
        step = _FILTERS_PER_BAND if device.type == "cpu" else options.num_mel_bins
        self._bands = []
        for band in np.hsplit(weights, range(step, options.num_mel_bins, step)):
            is_used = band.max(axis=1) > 0
            bins = slice(is_used.argmax(), len(is_used) - is_used[::-1].argmax())
            self._bands.append((bins, torch.tensor(band[bins]).to(device, dtype)))

    def __call__(self, spectra: torch.Tensor) -> torch.Tensor:
        """Return (..., mel bins) for (..., FFT bins)."""
        return torch.cat([spectra[..., bins] @ weights for bins, weights in self._bands], dim=-1)


def _mel(hertz: ArrayLike) -> NDArray[np.float64]:
    return 1127 * np.log1p(np.asarray(hertz, dtype=np.float64) / 700)
