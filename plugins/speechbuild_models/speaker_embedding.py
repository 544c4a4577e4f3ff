from typing import Any

import numpy as np
from pydantic import Field

from speechbuild import Array, Audio, Drop, Model
from speechbuild_models.base import ModelStep

_WINDOWS_PER_PASS = 8


class SpeakerEmbedding(ModelStep):
    """The mean x-vector of a clip's windows, of length 1."""

    name = "speaker_embedding"
    version = 1
    reads = ("audio",)
    writes = (Array("speaker_embedding", time_axis=None),)

    model: Model = "microsoft/wavlm-base-plus-sv"
    #: Seconds in a window.
    window: float = Field(2, gt=0, le=120)
    #: Seconds from the start of one window to the start of the next.
    step: float = Field(1, ge=0.01, le=120)

    @property
    def _head(self) -> str:
        return "ForXVector"

    def process(self, audio: Audio) -> dict[str, Any]:
        """Return the embedding. A clip that is too short for the model is repeated."""
        network = self._network
        samples = audio.resampled(network.sample_rate).samples
        size, step = (round(each * network.sample_rate) for each in (self.window, self.step))
        windows = [
            samples[at : at + size] for at in range(0, max(len(samples) - size, 0) + 1, step)
        ]
        least = self._least_samples()
        if len(windows[0]) < least:
            windows = [np.resize(each, least) for each in windows]
        vectors = [
            network.run(windows[at : at + _WINDOWS_PER_PASS]).embeddings.cpu().numpy()
            for at in range(0, len(windows), _WINDOWS_PER_PASS)
        ]
        mean = np.concatenate(vectors).mean(axis=0)
        length = np.linalg.norm(mean)
        if not 0 < length < np.inf:
            raise Drop("no_embedding", f"the model gives a vector of length {length}")
        return {"speaker_embedding": mean / length}

    def _least_samples(self) -> int:
        """The model takes a deviation over time, which needs two frames after its last layer."""
        config = self._network.config
        layers = zip(config.tdnn_kernel, config.tdnn_dilation, strict=True)
        return self._network.samples_for(2 + sum((kernel - 1) * gap for kernel, gap in layers))
