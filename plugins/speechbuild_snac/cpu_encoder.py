"""SNAC's encoder for one CPU thread, with upstream's codes at several times its speed.

Upstream's time goes to sines and to memory traffic. `streams` keeps the work in the caches and
`kernels` makes the sines cheap, which leaves the matrix products. A quarter of those are then
saved by algebra, in `streams.Downsample` and in `quantiser`.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from speechbuild_snac.kernels import Floats
from speechbuild_snac.quantiser import Quantiser
from speechbuild_snac.streams import Chunks, Doubles, Downsample, Input, Queue, Residual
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
        self._layers: list[Residual | Downsample | _Attention] = []
        projection, pending_bias = self._quantiser.projection, self._input.bias
        for block in blocks:
            *units, snake, convolution = block.block
            for unit in units:
                pending_bias = self._add(Residual(unit, pending_bias))
            then = projection if block is middle[-1] else None
            pending_bias = self._add(Downsample(snake, convolution, pending_bias, then))
        if attention:
            self._add(_Attention(attention[0], pending_bias, projection))

    def _add(self, layer: "Residual | Downsample | _Attention") -> Doubles:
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


class _Attention:
    """Upstream's module, on whole windows, times a matrix."""

    def __init__(self, module: Any, pending_bias: Doubles, then: Doubles) -> None:
        self._module = module
        self._pending_bias = pending_bias.astype(np.float32)
        self._then = then.astype(np.float32)
        self._latents = Queue(len(pending_bias))
        self.bias: Doubles = np.zeros(then.shape[1])

    def stream(self, chunks: Chunks) -> Chunks:
        """Yield the output for each run of whole windows."""
        latents, window = self._latents, self._module.window_size
        latents.restart()
        for chunk in chunks:
            np.add(chunk, self._pending_bias, out=latents.add(len(chunk)))
            count = len(latents.rows) // window * window
            if count:
                attended = self._module(torch.from_numpy(latents.rows[:count]).T[None])
                yield attended[0].T.numpy() @ self._then
                latents.drop(count)
