"""The layers of SNAC's encoder, as streams of (time, channels) arrays.

A layer takes chunks of any length, and keeps only the rows that its next outputs still need. So
nothing is computed twice, the work stays in the processor's caches, and a clip of any length takes
the same memory. A chunk is valid until the next is asked for.

A layer leaves its bias out of its chunks, and the next Snake adds it as its `pending_bias`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from speechbuild_snac import kernels
from speechbuild_snac.kernels import TAPS, Floats, packed, zeros
from speechbuild_snac.tiles import ROWS

Doubles = NDArray[np.float64]
Chunks = Iterator[Floats]

_SAMPLES_PER_CHUNK = 864
_TRIPLES_PER_CHUNK = 24 * ROWS
_ROWS_PER_STRIP = 16 * ROWS
# Snake's `a` is divided by. Under this it changes nothing that float32 can hold.
_LEAST_ALPHA = 1e-12


def doubles(tensor: Any) -> Doubles:
    """Return a tensor as an array of float64."""
    return np.asarray(tensor.detach().numpy(), np.float64)


class Queue:
    """Rows that are added at the end and taken from the front."""

    def __init__(self, columns: int) -> None:
        self._room = zeros(0, columns)
        self.rows = self._room

    def restart(self, zero_rows: int = 0) -> None:
        """Empty the queue, and then add rows of zeros."""
        self.rows = self._room[:0]
        self.add(zero_rows)[:] = 0

    def add(self, count: int) -> Floats:
        """Add rows at the end, and return them to be filled."""
        held = len(self.rows)
        if held + count > len(self._room):
            self._room = zeros(2 * held + count, self._room.shape[1])
            self._room[:held] = self.rows
        self.rows = self._room[: held + count]
        return self.rows[held:]

    def drop(self, count: int) -> None:
        """Remove rows from the front."""
        rest = self.rows[count:]
        self.rows = self._room[: len(rest)]
        self.rows[:] = rest


class Input:
    """The first convolution, from one channel to many."""

    def __init__(self, convolution: Any) -> None:
        self._weights = packed(doubles(convolution.weight[:, 0].T))
        self.bias = doubles(convolution.bias)
        self._windows, self._out = Queue(TAPS), Queue(len(self.bias))

    def stream(self, samples: Floats) -> Chunks:
        """Yield the convolution of the samples, a chunk at a time."""
        windows = sliding_window_view(np.pad(samples, TAPS // 2), TAPS)
        for start in range(0, len(windows), _SAMPLES_PER_CHUNK):
            part = windows[start : start + _SAMPLES_PER_CHUNK]
            self._windows.restart(len(part))
            self._windows.rows[:] = part
            self._out.restart(len(part))
            kernels.add_product(self._windows.rows, self._weights, self._out.rows)
            yield self._out.rows


class Residual:
    """x + pointwise(snake(depthwise(snake(x))))"""

    def __init__(self, unit: Any, pending_bias: Doubles) -> None:
        first_snake, depthwise, second_snake, pointwise = unit.block
        first, second = _turns(first_snake), _turns(second_snake)
        self._affine = np.array([first, first * pending_bias], np.float32)
        taps = doubles(depthwise.weight[:, 0].T) / first
        self._taps = np.array(
            np.vstack([taps, doubles(depthwise.bias)]) * second, np.float32, order="C"
        )
        self._weights = packed(doubles(pointwise.weight[:, :, 0].T) / second[:, None])
        self._dilation: int = depthwise.dilation[0]
        self._inputs, self._waves = Queue(len(pending_bias)), Queue(len(pending_bias))
        self._strip = zeros(_ROWS_PER_STRIP, len(pending_bias))
        self.bias = pending_bias + doubles(pointwise.bias)

    def stream(self, chunks: Chunks) -> Chunks:
        """Yield the unit's output, which has as many rows as its input."""
        inputs, waves, reach = self._inputs, self._waves, TAPS // 2 * self._dilation
        inputs.restart()
        waves.restart(reach)
        for chunk in chunks:
            kernels.snake(chunk, self._affine, waves.add(len(chunk)), inputs.add(len(chunk)))
            # Whole tiles, since the rows after them are still needed as they are.
            count = (len(inputs.rows) - reach) // ROWS * ROWS
            if count > 0:
                yield self._finish(count)
                inputs.drop(count)
                waves.drop(count)
        waves.add(reach)[:] = 0
        yield self._finish(len(inputs.rows))

    def _finish(self, count: int) -> Floats:
        waves, out = self._waves.rows, self._inputs.rows[:count]
        kernels.add_residual(waves, self._taps, self._dilation, self._weights, self._strip, out)
        return out


class Downsample:
    """A Snake and a convolution of two strides' length, perhaps times a matrix."""

    def __init__(
        self, snake: Any, convolution: Any, pending_bias: Doubles, then: Doubles | None
    ) -> None:
        turns = _turns(snake)
        self._affine = np.array([turns, turns * pending_bias], np.float32)
        self._stride: int = convolution.stride[0]
        self._padding: int = convolution.padding[0]
        self.bias = doubles(convolution.bias)
        weights = doubles(convolution.weight.permute(2, 1, 0)) / turns[:, None]
        weights = weights.reshape(-1, len(self.bias))
        if then is not None:
            weights, self.bias = weights @ then, self.bias @ then
        early, late = np.split(weights, 2)
        self._weights = packed(np.array([early, (early + late) / 2, (early - late) / 2, late]))
        self._waves = Queue(len(pending_bias))
        self._factor = zeros(_TRIPLES_PER_CHUNK, self._weights.shape[-2])
        self._products = zeros(4, _TRIPLES_PER_CHUNK, len(self.bias))
        self._out = zeros(3 * _TRIPLES_PER_CHUNK, len(self.bias))

    def stream(self, chunks: Chunks) -> Chunks:
        """Yield the layer's output, which has a row for each stride of its input."""
        waves, stride, full = self._waves, self._stride, len(self._out)
        waves.restart(self._padding)
        for chunk in chunks:
            kernels.snake(chunk, self._affine, waves.add(len(chunk)), None)
            while len(waves.rows) >= (full + 1) * stride:
                yield self._convolve(full)
        left = (len(waves.rows) + self._padding) // stride - 1
        # The padding, and enough to complete the last tile.
        waves.add(self._padding + 3 * ROWS * stride)[:] = 0
        for start in range(0, left, full):
            yield self._convolve(min(full, left - start))

    def _convolve(self, count: int) -> Floats:
        triples = -(-count // (3 * ROWS)) * ROWS
        source = self._waves.rows[: 3 * triples * self._stride].reshape(triples, -1)
        out = self._out[: 3 * triples].reshape(triples, -1)
        kernels.convolve_pairs(source, self._weights, self._factor, self._products, out)
        self._waves.drop(count * self._stride)
        return self._out[:count]


def _turns(snake: Any) -> Doubles:
    alpha = doubles(snake.alpha).reshape(-1)
    return np.where(np.abs(alpha) < _LEAST_ALPHA, _LEAST_ALPHA, alpha) / np.pi
