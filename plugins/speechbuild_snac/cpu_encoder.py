"""SNAC's encoder for one CPU thread, with upstream's codes at several times its speed.

Upstream's time goes to sines and to memory traffic. `streams` keeps the work in the caches and
`kernels` makes the sines cheap, which leaves the matrix products. A quarter of those are then
saved by algebra, in `streams.Downsample` and in `quantiser`.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from speechbuild_snac.attention import Attention
from speechbuild_snac.kernels import Floats
from speechbuild_snac.quantiser import Quantiser
from speechbuild_snac.streams import Doubles, Downsample, Input, Residual
from speechbuild_snac.tiles import LANES


def suits(model: Any) -> bool:
    """Tell whether CpuEncoder can run a model. It can run all the published ones."""
    first, *_, last = model.encoder.block
    return bool(last.groups > 1 and first.out_channels % LANES == 0)


class CpuEncoder:
    """Encodes one clip at a time, as a stream of chunks."""

    def __init__(self, model: Any) -> None:
        first, *middle, last = model.encoder.block
        count = len(model.encoder_rates)
        blocks, attention = middle[:count], middle[count:]
        self._preprocess = model.preprocess
        self._quantiser = Quantiser(last, model.quantizer.quantizers)
        self._input = Input(first)
        self._layers: list[Residual | Downsample | Attention] = []
        projection, pending_bias = self._quantiser.projection, self._input.bias
        for block in blocks:
            *units, snake, convolution = block.block
            for unit in units:
                pending_bias = self._add(Residual(unit, pending_bias))
            then = projection if block is middle[-1] else None
            pending_bias = self._add(Downsample(snake, convolution, pending_bias, then))
        if attention:
            self._add(Attention(attention[0], pending_bias, projection))

    def _add(self, layer: Residual | Downsample | Attention) -> Doubles:
        self._layers.append(layer)
        return layer.bias

    @torch.inference_mode()
    def encode(self, clips: list[Floats]) -> list[list[NDArray[np.int64]]]:
        """Return each clip's codes, level by level."""
        return [self._encode(clip) for clip in clips]

    def _encode(self, clip: Floats) -> list[NDArray[np.int64]]:
        chunks = self._input.stream(self._preprocess(torch.from_numpy(clip)).numpy())
        for layer in self._layers:
            chunks = layer.stream(chunks)
        projected = np.concatenate([chunk.copy() for chunk in chunks])
        return self._quantiser.codes(projected, self._layers[-1].bias)
