"""Checks the loss's arguments. The kernels check nothing, and a wrong index would read anywhere."""

import math
import operator
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_PRECISIONS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def check_logits(logits: Tensor) -> None:
    """Raise ValueError unless the logits are floats in four dimensions, on the CPU or CUDA."""
    if not isinstance(logits, Tensor) or logits.ndim != 4 or logits.dtype not in _PRECISIONS:
        raise ValueError(
            "logits should be floats of shape (batch, frames, labels + 1, classes), "
            f"not {_describe(logits)}"
        )
    if logits.device.type not in ("cpu", "cuda"):
        raise ValueError(f"logits should be on the CPU or on CUDA, not on {logits.device}")


def check_options(reduction: str, clamp: float, fastemit_lambda: float, sigma: float) -> None:
    """Raise ValueError if an option of the loss is out of range."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction should be 'none', 'mean' or 'sum', not {reduction!r}")
    if math.isnan(clamp):
        raise ValueError("clamp should be a number, not nan")
    for name, value in (("fastemit_lambda", fastemit_lambda), ("sigma", sigma)):
        if not 0 <= value < math.inf:
            raise ValueError(f"{name} should be finite and 0 or more, not {value}")


def blanks_of(blank: int, big_blank_durations: Sequence[int], classes: int) -> range:
    """Return the classes of the big blanks and, last, of the blank."""
    if not -classes <= operator.index(blank) < classes:
        raise ValueError(f"blank is {blank}, and there are {classes} classes")
    if not all(hasattr(each, "__index__") and 0 < each < 2**31 for each in big_blank_durations):
        raise ValueError(
            f"big_blank_durations should be whole numbers of frames, not {big_blank_durations}"
        )
    blank = int(blank) % classes
    if len(big_blank_durations) > blank:
        raise ValueError(
            f"the big blanks need the {len(big_blank_durations)} classes below the blank, "
            f"which is class {blank}"
        )
    return range(blank - len(big_blank_durations), blank + 1)


def checked_transcripts(
    logits: Tensor, targets: Tensor, logit_lengths: Tensor, target_lengths: Tensor, blanks: range
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the targets as (batch, places), and the frames and labels as (batch, 2).

    Raise ValueError if a length or a label is out of range.
    """
    batch, most_frames, places, classes = logits.shape
    rows = _integers("targets", targets, f"({batch}, labels)", 2, batch)
    frames = _integers("logit_lengths", logit_lengths, f"({batch},)", 1, batch)
    labels = _integers("target_lengths", target_lengths, f"({batch},)", 1, batch)
    most_labels = min(rows.shape[1], places - 1)
    shapes = f"logits has the shape {tuple(logits.shape)}"
    _check_range("logit_lengths", frames, 1, most_frames, shapes)
    _check_range("target_lengths", labels, 0, most_labels, f"{shapes}, and targets {rows.shape}")
    rows = rows[:, :most_labels]
    wrong = (rows < 0) | (rows >= classes) | ((rows >= blanks.start) & (rows < blanks.stop))
    wrong &= np.arange(most_labels) < labels[:, None]
    if wrong.any():
        b, u = np.argwhere(wrong)[0]
        cause = "is a blank" if int(rows[b, u]) in blanks else f"is not among the {classes} classes"
        raise ValueError(f"targets[{b}, {u}] is {rows[b, u]}, which {cause}")
    # Never empty, since an empty tensor has no memory to point at.
    padded = np.zeros((batch, places), np.int32)
    padded[:, :most_labels] = rows
    return padded, np.stack([frames, labels], axis=1).astype(np.int32)


def _integers(name: str, tensor: Tensor, shape: str, ndim: int, batch: int) -> NDArray[np.int64]:
    if (
        not isinstance(tensor, Tensor)
        or tensor.is_floating_point()
        or tensor.is_complex()
        or tensor.ndim != ndim
        or len(tensor) != batch
    ):
        raise ValueError(f"{name} should be integers of shape {shape}, not {_describe(tensor)}")
    return tensor.cpu().numpy().astype(np.int64)


def _check_range(name: str, lengths: NDArray[np.int64], low: int, high: int, why: str) -> None:
    wrong = np.flatnonzero((lengths < low) | (lengths > high))
    if len(wrong):
        b = wrong[0]
        raise ValueError(f"{name}[{b}] is {lengths[b]}, and should be from {low} to {high}: {why}")


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype} of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}: pass a tensor"
