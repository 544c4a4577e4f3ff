"""Pads rows of ids as Hugging Face's models expect."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

#: The label that a loss passes over.
IGNORED_LABEL = -100


def pad_rows(rows: Sequence[Any], value: int) -> "torch.Tensor":
    """Return the rows as one int64 tensor, padded on the right."""
    import torch

    tensors = [torch.as_tensor(row, dtype=torch.int64) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value)
