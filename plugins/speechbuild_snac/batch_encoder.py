"""SNAC's encoder for batches of unequal clips, on any torch device.

Alone, a clip is followed by zeros at the input of every convolution. In a batch it is followed by
whatever the layers before made of the padding, which changes its last codes. So each clip's
activations are zeroed past its own end.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence


class BatchEncoder:
    """Runs upstream's encoder on padded batches."""

    def __init__(self, model: Any, device: str) -> None:
        self._preprocess = model.preprocess
        self._encoder = copy.deepcopy(model.encoder).to(device)
        self._quantizer = copy.deepcopy(model.quantizer).to(device)
        self._device = device
        for layer in self._encoder.modules():
            if isinstance(layer, torch.nn.Conv1d) and layer.kernel_size != (1,):
                layer.register_forward_pre_hook(self._zero_padding)

    @torch.inference_mode()
    def encode(self, clips: list[NDArray[np.float32]]) -> list[list[NDArray[np.int64]]]:
        """Return each clip's codes, level by level."""
        padded = [self._preprocess(torch.from_numpy(clip)) for clip in clips]
        batch = pad_sequence(padded, batch_first=True).to(self._device)
        self._longest = batch.shape[1]
        self._lengths = torch.tensor([len(clip) for clip in padded], device=self._device)
        with _full_precision():
            levels = [
                level.cpu().numpy() for level in self._quantizer(self._encoder(batch[:, None]))[1]
            ]
        return [
            [level[number, : level.shape[1] * len(clip) // self._longest] for level in levels]
            for number, clip in enumerate(padded)
        ]

    def _zero_padding(self, _: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        (activations,) = inputs
        steps = activations.shape[2]
        ends = self._lengths * steps // self._longest
        beyond = torch.arange(steps, device=self._device) >= ends[:, None]
        return activations.masked_fill(beyond[:, None], 0)


@contextmanager
def _full_precision() -> Iterator[None]:
    """Turn off TF32, which keeps 10 bits of each factor and so changes codes."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.allow_tf32, matmul.allow_tf32
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = before
