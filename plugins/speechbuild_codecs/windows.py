"""Runs layers over a clip of any length in bounded memory, a window at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction

import torch
from torch import Tensor, nn

#: A clip in chunks of (1, channels, time).
Stream = Iterator[Tensor]


def in_windows(
    function: Callable[[Tensor], Tensor], chunks: Stream, stride: Fraction, size: int, context: int
) -> Stream:
    """Yield a function's output on windows of a clip, less the `context` beside each cut.

    `stride` is the function's inputs for each output. `size` and `context` count the longer of an
    input and an output. A clip of at most `size` is one window.
    """
    inputs, outputs = stride.numerator, stride.denominator
    held, skipped = next(chunks), 0
    while True:
        if held.shape[-1] > size * inputs:
            result = function(held[..., : size * inputs])
            yield result[..., skipped * outputs : (size - context) * outputs]
            held, skipped = held[..., (size - 2 * context) * inputs :], context
            continue
        chunk = next(chunks, None)
        if chunk is None:
            yield function(held)[..., skipped * outputs :]
            return
        held = _join(held, chunk)


def _join(first: Tensor, second: Tensor) -> Tensor:
    """Join two chunks, and keep the order that the second has in memory."""
    if second.stride(1) == 1:
        return torch.cat([first.mT, second.mT], dim=1).mT
    return torch.cat([first, second], dim=2)


def convolve(layers: Iterable[nn.Module], chunks: Stream, frames: int) -> Stream:
    """Yield what convolutional layers give for the whole clip, about `frames` at a time.

    Each window has as much context as an output can depend on, so no cut shows.
    """
    stack = nn.Sequential(*layers)
    stride, reach = measure(stack)
    context = math.ceil(reach / stride.numerator)
    return in_windows(stack, chunks, stride, frames + 2 * context, context)


def measure(stack: nn.Module) -> tuple[Fraction, Fraction]:
    """Return a stack's inputs for each output, and a bound on how many inputs an output sees."""
    stride, reach = Fraction(1), Fraction(0)
    for layer in stack.modules():
        if isinstance(layer, nn.Conv1d):
            reach += (layer.kernel_size[0] - 1) * layer.dilation[0] * stride
            stride *= layer.stride[0]
        elif isinstance(layer, nn.ConvTranspose1d):
            stride /= layer.stride[0]
            reach += layer.kernel_size[0] * stride
    return stride, reach
