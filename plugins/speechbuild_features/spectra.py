"""Log-mel and energy from one short-time Fourier transform.

The transform is torch's, in float32, as NeMo's is. In the quietest bands its rounding errors pass
the tolerance, so no other FFT, however exact, gives the values that NeMo's models were trained on.
"""

import math
import warnings
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Few enough that a block's spectra stay in the processor's cache.
_FRAMES_PER_BLOCK = 128
_FILTERS_PER_BAND = 16
# Slaney's mel scale is linear up to this point, and from there rises by this logarithm per mel.
_KNEE_HZ, _KNEE_MELS, _LOG_PER_MEL = 1000, 15, math.log(6.4) / 27


@cache
def window(name: str, length: int, n_fft: int) -> torch.Tensor:
    """Return a symmetric window, centred in a frame of n_fft samples."""
    shape = torch.ones(length)
    if name != "none":
        shape = getattr(torch, f"{name}_window")(length, periodic=False)
    left = (n_fft - length) // 2
    return torch.nn.functional.pad(shape, (left, n_fft - length - left))


@cache
def mel_filters(rate: int, n_fft: int, n_mels: int, fmin: float, fmax: float | None) -> Floats:
    """Return what `librosa.filters.mel` would. Importing librosa costs each worker seconds."""
    mels = np.linspace(_in_mels(fmin), _in_mels(fmax or rate / 2), n_mels + 2)
    above = _KNEE_HZ * np.exp((mels - _KNEE_MELS) * _LOG_PER_MEL)
    edges = np.where(mels < _KNEE_MELS, mels * _KNEE_HZ / _KNEE_MELS, above)
    bins = np.fft.rfftfreq(n_fft, 1 / rate)
    triangles = np.array([np.interp(bins, edges[at : at + 3], (0, 1, 0)) for at in range(n_mels)])
    if not triangles.any(axis=1).all():
        warnings.warn("some mel bands are empty: lower n_mels, or raise n_fft", stacklevel=1)
    half_widths = (edges[2:] - edges[:-2]) / 2
    return np.asarray(triangles.astype(np.float32) / half_widths[:, None], np.float32)


def _in_mels(hertz: float) -> float:
    if hertz < _KNEE_HZ:
        return hertz * _KNEE_MELS / _KNEE_HZ
    return _KNEE_MELS + math.log(hertz / _KNEE_HZ) / _LOG_PER_MEL


def log_mel_and_energy(
    samples: Floats, window: torch.Tensor, hop_length: int, filters: Floats
) -> tuple[Floats, Floats]:
    """Return the log-mel spectrogram as (mels, frames), and each frame's energy."""
    padded = torch.from_numpy(np.pad(samples, len(window) // 2, mode="reflect"))
    frames = padded.unfold(0, len(window), hop_length)
    mel = np.empty((len(filters), len(frames)), np.float32)
    energy = np.empty(len(frames), np.float32)
    bands = _bands_of(filters)
    for start in range(0, len(frames), _FRAMES_PER_BLOCK):
        block = slice(start, start + _FRAMES_PER_BLOCK)
        parts = torch.fft.rfft(frames[block] * window).numpy().view(np.float32)
        parts *= parts
        power = parts[:, ::2] + parts[:, 1::2]
        power += np.float32(1e-9)
        energy[block] = np.sqrt(power.sum(axis=1))
        magnitudes = np.sqrt(power, out=power).T
        for rows, bins in bands:
            mel[rows, block] = filters[rows, bins] @ magnitudes[bins]
    return np.log(np.maximum(mel, np.finfo(np.float32).tiny, out=mel), out=mel), energy


def _bands_of(filters: Floats) -> list[tuple[slice, slice]]:
    """Return groups of neighbouring filters, each with the bins outside which they are zero."""
    bands = []
    for first in range(0, len(filters), _FILTERS_PER_BAND):
        rows = slice(first, first + _FILTERS_PER_BAND)
        is_used = filters[rows].max(axis=0) > 0
        bands.append((rows, slice(is_used.argmax(), len(is_used) - is_used[::-1].argmax())))
    return bands
