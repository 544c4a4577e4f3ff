"""SNAC's encoder for one CPU thread, with upstream's codes at several times its speed.

Upstream's time goes to sines and to memory traffic. Here weight norm is folded, activations are
(time, channels), the residual units work in tiles that fit the L2 cache, and every convolution
that mixes channels is one BLAS product. Each layer computes any range of its rows on request, so
a clip of any length is encoded in chunks, in bounded memory.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.linalg.blas import sgemm

from speechbuild_snac import kernels
from speechbuild_snac.kernels import TAPS, Floats

_LATENTS_PER_CHUNK = 512
_FLOATS_PER_TILE = 49152
_MIN_TILE_ROWS = 512
_FLOATS_PER_LOOP = 384
_HALF = TAPS // 2


class CpuEncoder:
    """For depthwise models, which all the published ones are."""

    def __init__(self, model: Any) -> None:
        self._model = model
        first, *rest = model.encoder.block
        blocks = len(model.encoder_rates)
        self._top: _Input | _Block = _Input(first)
        for block in rest[:blocks]:
            self._top = _Block(block, self._top)
        # What follows is a fiftieth of the work, and is left to upstream's modules.
        self._tail = torch.nn.Sequential(*rest[blocks:])

    @torch.inference_mode()
    def encode(self, clips: list[Floats]) -> list[list[NDArray[np.int64]]]:
        """Each clip's codes, level by level."""
        return [self._encode(clip) for clip in clips]

    def _encode(self, clip: Floats) -> list[NDArray[np.int64]]:
        samples = self._model.preprocess(torch.from_numpy(clip)).numpy()
        length = len(samples) // self._top.hop
        latents = np.empty((length, len(self._top.bias)), np.float32)
        for start in range(0, length, _LATENTS_PER_CHUNK):
            stop = min(start + _LATENTS_PER_CHUNK, length)
            latents[start:stop] = self._top.rows(samples, start, stop) + self._top.bias
        features = self._tail(torch.from_numpy(latents).T[None])
        chunks = [self._model.quantizer(part)[1] for part in features.split(_LATENTS_PER_CHUNK, 2)]
        return [torch.cat(level, dim=1)[0].numpy() for level in zip(*chunks, strict=True)]


class _Input:
    """The first convolution, from one channel to many."""

    hop = 1

    def __init__(self, convolution: Any) -> None:
        self._weights = _array(convolution.weight[:, 0].T)
        #: Layers leave their bias out of their rows. The next Snake adds it on its way.
        self.bias: Floats = _array(convolution.bias)

    def rows(self, samples: Floats, start: int, stop: int) -> Floats:
        window = np.zeros(stop - start + 2 * _HALF, np.float32)
        window[_inside(start - _HALF, len(samples))] = samples[max(0, start - _HALF) : stop + _HALF]
        return np.ascontiguousarray(sliding_window_view(window, TAPS)) @ self._weights


class _Unit:
    """x + pointwise(snake(depthwise(snake(x))))"""

    def __init__(self, unit: Any, bias: Floats) -> None:
        first_snake, depthwise, second_snake, pointwise = unit.block
        self.dilation: int = depthwise.dilation[0]
        self.reach = _HALF * self.dilation
        self.first = _snake_constants(first_snake, bias)
        self.taps = _repeated(_array(depthwise.weight[:, 0].T))
        self.second = _snake_constants(second_snake, _array(depthwise.bias))
        self.weights = _array(pointwise.weight[:, :, 0].T)
        self.bias = bias + _array(pointwise.bias)


class _Block:
    """Three residual units, a Snake and a strided convolution."""

    def __init__(self, block: Any, below: "_Input | _Block") -> None:
        *units, snake, convolution = block.block
        self._below = below
        self._units: list[_Unit] = []
        bias = below.bias
        for unit in units:
            self._units.append(_Unit(unit, bias))
            bias = self._units[-1].bias
        self._last = _snake_constants(snake, bias)
        self._reach = sum(unit.reach for unit in self._units)
        self._channels = len(bias)
        self._stride: int = convolution.stride[0]
        self._padding: int = convolution.padding[0]
        # The kernel is two strides long: one matrix for each half.
        self._halves = _array(
            convolution.weight.permute(2, 1, 0).reshape(2, -1, len(convolution.bias))
        )
        self._tile = max(_MIN_TILE_ROWS, _FLOATS_PER_TILE // self._channels)
        self._scratch = np.empty((3, self._tile + 2 * self._reach, self._channels), np.float32)
        self.hop: int = below.hop * self._stride
        self.bias: Floats = _array(convolution.bias)

    def rows(self, samples: Floats, start: int, stop: int) -> Floats:
        """Rows [start, stop) of the output, all of which lie within the clip."""
        length = len(samples) // self._below.hop
        first = start * self._stride - self._padding
        activations = np.empty(((stop - start + 1) * self._stride, self._channels), np.float32)
        low, high = max(0, first), min(length, first + len(activations))
        origin = max(0, low - self._reach)
        source = self._below.rows(samples, origin, min(length, high + self._reach))
        tile = math.ceil((high - low) / math.ceil((high - low) / self._tile))
        for at in range(low, high, tile):
            out = activations[at - first : min(at + tile, high) - first]
            self._residual_units(source, at - origin, out)
        _zero_outside(activations, first, length)
        strides = activations.reshape(stop - start + 1, -1)
        result: Floats = strides[:-1] @ self._halves[0]
        _add_product(strides[1:], self._halves[1], result)
        return result

    def _residual_units(self, source: Floats, at: int, out: Floats) -> None:
        """One tile. Its context reaches past `source` only where the clip ends."""
        at -= self._reach
        x = self._scratch[0, : len(out) + 2 * self._reach]
        x[_inside(at, len(source))] = source[max(0, at) : at + len(x)]
        _zero_outside(x, at, len(source))
        for unit in self._units:
            wide = self._scratch[1, : len(x)]
            narrow = self._scratch[2, : len(x) - 2 * unit.reach]
            kernels.snake(x, unit.first, wide)
            _zero_outside(wide, at, len(source))
            kernels.depthwise_snake(wide, unit.taps, unit.second, unit.dilation, narrow)
            x, at = x[unit.reach : -unit.reach], at + unit.reach
            _add_product(narrow, unit.weights, x)
        kernels.snake(x, self._last, out)


def _inside(first: int, length: int) -> slice:
    """Of an array that begins at row `first`, the rows in [0, length)."""
    return slice(max(0, -first), length - first)


def _zero_outside(rows: Floats, first: int, length: int) -> None:
    """Upstream pads the input of each convolution with zeros."""
    inside = _inside(first, length)
    rows[: inside.start] = 0
    rows[inside.stop :] = 0


def _add_product(left: Floats, right: Floats, out: Floats) -> None:
    """out += left @ right, in place. Transposed, these arrays are in the order that BLAS wants."""
    sgemm(1.0, right.T, left.T, 1.0, out.T, overwrite_c=True)


def _array(tensor: torch.Tensor) -> Floats:
    return np.ascontiguousarray(tensor.detach().numpy())


def _repeated(constants: Floats) -> Floats:
    return np.tile(constants, math.ceil(_FLOATS_PER_LOOP / constants.shape[1]))


def _snake_constants(snake: Any, bias: Floats) -> Floats:
    alpha = _array(snake.alpha).reshape(-1).astype(np.float64)
    return _repeated(np.stack([bias, alpha / np.pi, 1 / (alpha + 1e-9)]).astype(np.float32))
