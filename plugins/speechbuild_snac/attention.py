"""The local attention of SNAC's larger models, as a layer of the stream."""

from typing import Any

import numpy as np
import torch

from speechbuild_snac import kernels
from speechbuild_snac.kernels import Floats, packed
from speechbuild_snac.streams import Chunks, Doubles, Queue, doubles


class Attention:
    """(x + to_out(attention(to_qkv(norm(x))))) @ then, within windows.

    The norm's scale is folded into `to_qkv`, and `to_out` into `then`, which has fewer columns.
    """

    def __init__(self, module: Any, pending_bias: Doubles, then: Doubles) -> None:
        self._window: int = module.window_size
        self._heads: int = module.heads
        self._epsilon: float = module.norm.eps
        self._pending_bias = pending_bias.astype(np.float32)
        to_qkv = doubles(module.to_qkv.weight).T
        self._to_qkv = packed(doubles(module.norm.weight)[:, None] * to_qkv)
        self._qkv_bias = doubles(module.norm.bias) @ to_qkv
        self._then, self._out_then = packed(then), packed(doubles(module.to_out.weight).T @ then)
        angles, _ = module.rel_pos(torch.empty(self._window, 1))
        self._cos, self._sin = angles.cos().numpy(), angles.sin().numpy()
        width = len(pending_bias)
        self._latents, self._factors, self._qkv = Queue(width), Queue(width), Queue(3 * width)
        self._out = Queue(then.shape[1])
        self.bias: Doubles = np.zeros(then.shape[1])

    def stream(self, chunks: Chunks) -> Chunks:
        """Yield the output for each run of whole windows."""
        latents = self._latents
        latents.restart()
        for chunk in chunks:
            np.add(chunk, self._pending_bias, out=latents.add(len(chunk)))
            count = len(latents.rows) // self._window * self._window
            if count:
                yield self._finish(latents.rows[:count])
                latents.drop(count)

    def _finish(self, latents: Floats) -> Floats:
        for queue in (self._factors, self._qkv, self._out):
            queue.restart(len(latents))
        factors, qkv, out = self._factors.rows, self._qkv.rows, self._out.rows
        np.subtract(latents, latents.mean(axis=1, keepdims=True), out=factors)
        factors /= np.sqrt(np.square(factors).mean(axis=1, keepdims=True) + self._epsilon)
        qkv[:] = self._qkv_bias
        kernels.add_product(factors, self._to_qkv, qkv)
        factors[:] = self._attend(qkv)
        kernels.add_product(factors, self._out_then, out)
        kernels.add_product(latents, self._then, out)
        return out

    def _attend(self, qkv: Floats) -> Floats:
        depth = self._cos.shape[1]
        # Each is (windows, heads, time, depth).
        queries, keys, values = qkv.reshape(-1, self._window, 3, self._heads, depth).transpose(
            2, 0, 3, 1, 4
        )
        scores = self._rotated(queries) @ self._rotated(keys).swapaxes(2, 3) / depth**0.5
        weights = np.exp(scores - scores.max(axis=3, keepdims=True))
        attended: Floats = weights / weights.sum(axis=3, keepdims=True) @ values
        return attended.swapaxes(1, 2).reshape(len(qkv), -1)

    def _rotated(self, vectors: Floats) -> Floats:
        first, second = np.split(vectors, 2, axis=3)
        rotated: Floats = vectors * self._cos + np.concatenate([-second, first], 3) * self._sin
        return rotated
