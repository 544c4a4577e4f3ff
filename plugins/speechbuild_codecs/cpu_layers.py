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
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = _ONEDNN._reorder_linear_weight(layer.weight, _ROWS)
        self._bias = layer.bias

    def forward(self, rows: Tensor) -> Any:
        return _ONEDNN._linear_pointwise(rows, self._weight, self._bias, *_NO_ACTIVATION)


class CausalConvolution(nn.Module):
    """A convolution with zeros before the clip, and after it up to a whole stride."""

    def __init__(self, layer: nn.Conv1d) -> None:
        super().__init__()
        #: A child, so that `windows.measure` finds its shape.
        self.layer = layer
        (size,), (stride,), (dilation,) = layer.kernel_size, layer.stride, layer.dilation
        # oneDNN pads both ends, without a copy. The outputs past the end are then left out.
        padding = (size - 1) * dilation + 1 - stride
        self._geometry = [0, padding], [1, stride], [1, dilation], layer.groups
        typical = [1, layer.in_channels, 1, _ROWS * stride]
        weight = _channels_last(layer.weight)
        self._weight = _ONEDNN._reorder_convolution_weight(weight, *self._geometry, typical)

    def forward(self, chunk: Tensor) -> Any:
        result = _ONEDNN._convolution_pointwise(
            _channels_last(chunk), self._weight, self.layer.bias, *self._geometry, *_NO_ACTIVATION
        )
        return result[:, :, 0, : math.ceil(chunk.shape[-1] / self.layer.stride[0])]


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
            setattr(module, name, Linear(child))
        elif isinstance(child, nn.ELU):
            setattr(module, name, Elu())
        elif getattr(child, "pad_mode", None) == "constant" and child.causal:
            setattr(module, name, CausalConvolution(child.conv))
        else:
            replace_layers(child)


def _channels_last(values: Tensor) -> Tensor:
    """Return (count, channels, time) as images of one row, which is how oneDNN takes that order."""
    return values.transpose(1, 2).contiguous()[:, None].permute(0, 3, 1, 2)
