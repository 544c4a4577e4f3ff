"""From tokens back to audio."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from speechbuild import Audio, fetch_model
from speechbuild_snac.layouts import Layout, tokens_to_codes
from speechbuild_snac.models import DEFAULT_MODEL, FILES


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
        import torch

        levels = tokens_to_codes(tokens, layout, self._model.n_codebooks)
        window = self._model.attn_window_size or 1
        frames, step = len(levels[0]), max(1, window // self._model.vq_strides[0])
        if not frames or frames % step:
            raise ValueError(f"this model decodes a multiple of {step} frames, not {frames}")
        with torch.inference_mode():
            codes = [torch.from_numpy(level)[None].to(self._device) for level in levels]
            samples = self._model.decode(codes)[0, 0].cpu().numpy()
        return Audio(samples, self._model.sampling_rate)
