"""From tokens back to audio."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speechbuild import Audio, fetch_model
from speechbuild_snac.layouts import Layout, codes_to_tokens, tokens_to_codes
from speechbuild_snac.models import DEFAULT_MODEL, FILES

# In frames, or in attention windows if the model has them. The context is more than a sample hears.
_WINDOW, _CONTEXT = 64, 4


class Decoder:
    """Turns tokens into audio. `model` is a hub name or a folder, as for the `snac` step."""

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL, device: str = "cpu") -> None:
        from speechbuild_snac.loading import load_model

        if isinstance(model, os.PathLike) or os.path.isdir(model):
            folder = Path(model)
        else:
            folder = fetch_model(model, FILES)
        self._model = load_model(folder).to(device)
        self._device = device

    def decode(self, tokens: ArrayLike, layout: Layout = "frames") -> Audio:
        """Return the audio of one clip's tokens, which ends at a whole frame.

        SNAC's decoder adds noise, from torch's generator.
        """
        levels = tokens_to_codes(tokens, layout, self._model.n_codebooks)
        frames, step = len(levels[0]), _frames_per_attention_window(self._model)
        if not frames or frames % step:
            raise ValueError(f"this model decodes a multiple of {step} frames, not {frames}")
        return decode_frames(self._model, codes_to_tokens(levels), self._device)


def decode_frames(model: Any, frames: NDArray[Any], device: str = "cpu") -> Audio:
    """Return the audio of (frames, codes), decoded in windows so that memory stays bounded."""
    import torch

    step = _frames_per_attention_window(model)
    frames = np.pad(frames, ((0, -len(frames) % step), (0, 0)), "edge")
    frame_size = int(model.hop_length) * model.vq_strides[0]
    window, context = _WINDOW * step, _CONTEXT * step
    parts = []
    for start in range(0, len(frames), window):
        first = max(0, start - context)
        seen = frames[first : start + window + context]
        levels = tokens_to_codes(seen, "frames", model.n_codebooks)
        with torch.inference_mode():
            samples = model.decode([torch.from_numpy(each)[None].to(device) for each in levels])
        parts.append(samples[0, 0, (start - first) * frame_size :][: window * frame_size].cpu())
    return Audio(torch.cat(parts).numpy(), model.sampling_rate)


def _frames_per_attention_window(model: Any) -> int:
    return int(max(1, (model.attn_window_size or 1) // model.vq_strides[0]))
