"""Filter banks of one clip on the CPU, equal in every bit to those of `batched`.

Frames go through in blocks that stay in the processor's cache. NumPy does the steps that round in
only one way, since a call of it costs less. The sums and the FFT stay torch's: with another FFT,
even an exact one, the quietest bins are as far as 0.04 from torchaudio's.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from speechbuild_kaldi import filters
from speechbuild_kaldi.options import FbankOptions

Floats = NDArray[np.float32]

_BLOCK_FRAMES = 256
_EPSILON = torch.finfo(torch.float32).eps


class BlockedFbank:
    """Serves neither `dither` nor `use_energy`."""

    def __init__(self, options: FbankOptions, scale: float) -> None:
        """`scale` multiplies the samples."""
        self._options, self._scale = options, np.float32(scale)
        self._window = filters.window(options, torch.float32).numpy()
        self._mel_banks = filters.MelBanks(options, torch.device("cpu"), torch.float32)

    def __call__(self, samples: Floats) -> Floats:
        """Return the features as (frames, bins). A clip that is too short has no frames."""
        options = self._options
        count = options.frame_count(len(samples))
        if not count:
            return np.empty((0, options.num_mel_bins), np.float32)
        frames = self._frames(samples, count)
        power = np.empty((count, options.fft_size // 2 + 1), np.float32)
        padded = np.zeros((min(count, _BLOCK_FRAMES), options.fft_size), np.float32)
        for first in range(0, count, _BLOCK_FRAMES):
            block = frames[first : first + _BLOCK_FRAMES]
            shaped = padded[: len(block)]
            self._shape(block, shaped)
            parts = torch.fft.rfft(torch.from_numpy(shaped)).numpy().view(np.float32).ravel()
            parts *= parts
            np.add(parts[::2], parts[1::2], out=power[first : first + len(block)].ravel())
        sizes = torch.from_numpy(power)
        features = self._mel_banks(sizes if options.use_power else sizes.sqrt_())
        if options.use_log_fbank:
            features.clamp_(min=_EPSILON).log_()
        if options.subtract_mean:
            features -= features.sum(dim=0) / count
        return features.numpy()

    def _frames(self, samples: Floats, count: int) -> torch.Tensor:
        """Return a view of the clip's scaled frames."""
        size, shift = len(self._window), self._options.window_shift
        if self._options.snip_edges:
            scaled = samples * self._scale
        else:
            reflected = np.concatenate([samples[:size][::-1], samples, samples[::-1][:size]])
            scaled = reflected[size + shift // 2 - size // 2 :]
            scaled *= self._scale
        return torch.from_numpy(scaled).as_strided((count, size), (shift, 1))

    def _shape(self, block: torch.Tensor, out: Floats) -> None:
        """Write the frames without their means, pre-emphasised and windowed, to `out`."""
        if self._options.remove_dc_offset:
            frames = block.numpy() - block.mean(dim=1, keepdim=True).numpy()
        else:
            frames = block.numpy().copy()
        emphasis = np.float32(self._options.preemphasis_coefficient)
        previous = np.empty_like(frames)
        np.multiply(frames.ravel()[:-1], emphasis, out=previous.ravel()[1:])
        previous[:, 0] = frames[:, 0] * emphasis
        frames -= previous
        np.multiply(frames, self._window, out=out[:, : len(self._window)])
