"""Scores the windows of several clips together. All have one length, so none needs padding."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

# DNSMOS takes about 0.2 GB for each.
_WINDOWS_ON_A_GPU = 16


def mean_scores(
    model: Callable[[torch.Tensor], torch.Tensor],
    clips: Sequence[Sequence[NDArray[np.float32]]],
    device: str,
) -> list[NDArray[np.float64]]:
    """Return each clip's mean scores, given its windows and a model that gives a row for each."""
    windows = [window for clip in clips for window in clip]
    # On the CPU, a result must not depend on the batch even in its last bit.
    size = 1 if device == "cpu" else _WINDOWS_ON_A_GPU
    exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with torch.inference_mode(), exact:
        passes = [
            model(torch.from_numpy(np.stack(windows[at : at + size])).to(device))
            for at in range(0, len(windows), size)
        ]
    scores = torch.cat(passes).cpu().double().split([len(clip) for clip in clips])
    return [each.numpy().mean(axis=0) for each in scores]
