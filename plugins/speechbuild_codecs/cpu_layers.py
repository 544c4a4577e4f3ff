"""Faster layers for Mimi on a CPU, which give the same values up to float32's rounding.

They call oneDNN as `torch.compile` does, with weights that are put in its layout only once.
Activations keep the shape (1, channels, time), but have a moment's channels adjacent in memory.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

_ONEDNN = torch.ops.mkldnn
# The operation that oneDNN applies to a result: its name, arguments and algorithm.
_NO_ACTIVATION: tuple[str, list[float], str] = ("none", [], "")
# A typical count of outputs, for which oneDNN chooses the weights' layout.
_ROWS = 256


class Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._weight = _ONEDNN._reorder_linear_weight(weight, _ROWS)
        self._bias = bias

    def forward(self, rows: Tensor) -> Any:
        return _ONEDNN._linear_pointwise(rows, self._weight, self._bias, *_NO_ACTIVATION)


class CausalConvolution(nn.Module):
    """A convolution without a stride, and with zeros before the clip."""

    def __init__(self, layer: nn.Conv1d) -> None:
        super().__init__()
        #: A child, so that `windows.measure` finds its shape.
        self.layer = layer
        (size,), (dilation,) = layer.kernel_size, layer.dilation
        # With AVX2, oneDNN's own padding makes a wide layer up to ten times as slow.
        self._padding = (size - 1) * dilation
        self._geometry = [0, 0], [1, 1], [1, dilation], layer.groups
        typical = [1, layer.in_channels, 1, _ROWS]
        weight = _channels_last(layer.weight)
        self._weight = _ONEDNN._reorder_convolution_weight(weight, *self._geometry, typical)

    def forward(self, chunk: Tensor) -> Any:
        if self._padding:
            chunk = _padded(chunk, self._padding, 0)
        result = _ONEDNN._convolution_pointwise(
            _channels_last(chunk), self._weight, self.layer.bias, *self._geometry, *_NO_ACTIVATION
        )
        return result[:, :, 0]


class StridedConvolution(nn.Module):
    """A causal convolution whose kernel spans two strides, with zeros up to a whole stride.

    One matrix product applies both halves of the kernel to each stride. With AVX2, oneDNN's
    convolution takes three times as long for some of Mimi's shapes.
    """

    def __init__(self, layer: nn.Conv1d) -> None:
        super().__init__()
        #: A child, so that `windows.measure` finds its shape.
        self.layer = layer
        (self._stride,) = layer.stride
        halves = torch.cat(layer.weight.mT.chunk(2, dim=1))
        self._product = Linear(halves.flatten(1).contiguous(), None)

    def forward(self, chunk: Tensor) -> Any:
        missing = -chunk.shape[-1] % self._stride
        if missing:
            chunk = _padded(chunk, 0, missing)
        strides = chunk.mT.reshape(-1, self._stride * self.layer.in_channels)
        early, late = self._product(strides).chunk(2, dim=1)
        result = late + self.layer.bias
        result[1:] += early[:-1]
        return result.T[None]


class Elu(nn.Module):
    """ELU by way of `exp2`, which torch computes several times as fast as `expm1`."""

    def forward(self, values: Tensor) -> Tensor:
        curve = values.clamp(max=0).mul_(math.log2(math.e)).exp2_().sub_(1)
        return torch.maximum(values, curve, out=curve)


def is_available() -> bool:
    """Tell whether this build of torch has oneDNN's operations."""
    names = ["_reorder_linear_weight", "_reorder_convolution_weight"]
    names += ["_linear_pointwise", "_convolution_pointwise"]
    return torch.backends.mkldnn.is_available() and all(hasattr(_ONEDNN, name) for name in names)


def replace_layers(module: Any) -> None:
    """Put these layers in the place of those that they stand for, within a part of Mimi."""
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, Linear(child.weight, child.bias))
        elif isinstance(child, nn.ELU):
            setattr(module, name, Elu())
        elif getattr(child, "pad_mode", None) == "constant" and child.causal:
            kind = CausalConvolution if child.conv.stride == (1,) else StridedConvolution
            setattr(module, name, kind(child.conv))
        else:
            replace_layers(child)


def _padded(chunk: Tensor, before: int, after: int) -> Tensor:
    """Add zeros in time, and keep a moment's channels adjacent."""
    return nn.functional.pad(chunk.mT, (0, 0, before, after)).mT


def _channels_last(values: Tensor) -> Tensor:
    """Return (count, channels, time) as images of one row, which is how oneDNN takes that order."""
    return values.transpose(1, 2).contiguous()[:, None].permute(0, 3, 1, 2)
