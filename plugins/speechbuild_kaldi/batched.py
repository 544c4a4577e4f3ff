"""Filter banks for a padded batch, on any torch device.

Each clip is reflected at its own end by one gather. That also makes it contiguous, so strided
input is safe, and nothing of the padding or of another clip reaches a frame.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from speechbuild_kaldi import filters
from speechbuild_kaldi.options import FbankOptions

_EPSILON = torch.finfo(torch.float32).eps


def fbank(
    waveforms: Tensor,
    lengths: Tensor | Sequence[int] | None = None,
    *,
    seeds: Sequence[int] | None = None,
    **options: Any,
) -> tuple[Tensor, Tensor]:
    """Return features of shape (batch, frames, bins), padded with zeros, and each clip's frames.

    `waveforms` is (batch, samples), on Kaldi's scale: full scale is 32768. The options are those
    of `torchaudio.compliance.kaldi.fbank`. `seeds` makes each clip's dither repeatable.
    """
    if waveforms.ndim != 2:
        raise ValueError(f"waveforms should be (batch, samples), not {tuple(waveforms.shape)}")
    batch, longest = waveforms.shape
    sizes = [longest] * batch if lengths is None else [int(length) for length in lengths]
    if len(sizes) != batch or not all(0 <= size <= longest for size in sizes):
        raise ValueError(f"lengths should be {batch} numbers from 0 to {longest}; got {sizes}")
    return compute(waveforms, sizes, FbankOptions(**options), seeds)


def compute(
    waveforms: Tensor, lengths: list[int], options: FbankOptions, seeds: Sequence[int] | None
) -> tuple[Tensor, Tensor]:
    """Do the work of `fbank`, for arguments that have been checked."""
    if waveforms.dtype != torch.float64:
        waveforms = waveforms.float()
    counts = [options.frame_count(length) for length in lengths]
    count_tensor = torch.tensor(counts, dtype=torch.int64, device=waveforms.device)
    if not any(counts):
        width = options.num_mel_bins + options.use_energy
        return waveforms.new_zeros(len(counts), 0, width), count_tensor
    frames = _frames(waveforms, lengths, max(counts), options)
    if options.dither:
        frames = frames + options.dither * _noise(frames, counts, seeds)
    features = _features(frames, options)
    beyond = (torch.arange(max(counts), device=frames.device) >= count_tensor[:, None])[..., None]
    features.masked_fill_(beyond, 0)
    if options.subtract_mean:
        features -= features.sum(dim=1, keepdim=True) / count_tensor[:, None, None]
        features.masked_fill_(beyond, 0)
    return features, count_tensor


def _frames(waveforms: Tensor, lengths: list[int], count: int, options: FbankOptions) -> Tensor:
    size, shift, device = options.window_size, options.window_shift, waveforms.device
    first = 0 if options.snip_edges else shift // 2 - size // 2
    places = torch.arange(first, first + (count - 1) * shift + size, device=device)
    places = torch.maximum(places, -1 - places)
    ends = torch.tensor(lengths, device=device)[:, None]
    places = torch.minimum(places, 2 * ends - 1 - places).clamp_(min=0)
    return waveforms.gather(1, places).unfold(1, size, shift)


def _noise(frames: Tensor, counts: list[int], seeds: Sequence[int] | None) -> Tensor:
    if seeds is None:
        return torch.randn_like(frames)
    # Drawn on the CPU, so that a seed means the same on every device.
    noise = torch.zeros(frames.shape, dtype=frames.dtype)
    for clip, count, seed in zip(noise, counts, seeds, strict=True):
        clip[:count].normal_(generator=torch.Generator().manual_seed(seed))
    return noise.to(frames.device)


def _features(frames: Tensor, options: FbankOptions) -> Tensor:
    window, mel_banks = _constants(options, frames.device, frames.dtype)
    if options.remove_dc_offset:
        frames = frames - frames.mean(dim=2, keepdim=True)
    previous = torch.cat([frames[..., :1], frames[..., :-1]], dim=2)
    shaped = (frames - options.preemphasis_coefficient * previous) * window
    spectrum = torch.fft.rfft(shaped, n=options.fft_size)
    power: Tensor = spectrum.real.square() + spectrum.imag.square()
    features = mel_banks(power if options.use_power else power.sqrt())
    if options.use_log_fbank:
        features = features.clamp_(min=_EPSILON).log_()
    if not options.use_energy:
        return features
    energy = (frames if options.raw_energy else shaped).square().sum(dim=2, keepdim=True)
    energy = energy.clamp_(min=max(_EPSILON, options.energy_floor)).log_()
    return torch.cat([features, energy] if options.htk_compat else [energy, features], dim=2)


@lru_cache(maxsize=16)
def _constants(
    options: FbankOptions, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, filters.MelBanks]:
    return filters.window(options, dtype).to(device), filters.MelBanks(options, device, dtype)
