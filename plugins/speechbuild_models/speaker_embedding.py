from collections.abc import Sequence
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from speechbuild import Array, Audio, Drop, Model, require_extra
from speechbuild_models.base import ModelStep

_RESEMBLYZER = "resemblyzer"
_WINDOWS_PER_PASS = 8


class SpeakerEmbedding(ModelStep):
    """The mean voice embedding of a clip's windows, of length 1."""

    name = "speaker_embedding"
    version = 1
    reads = ("audio",)
    writes = (Array("speaker_embedding", time_axis=None),)

    #: Or the hub name or folder of an x-vector model.
    model: Literal["resemblyzer"] | Model = _RESEMBLYZER
    #: Seconds in a window. By default 1.6 for `resemblyzer`, and else 2.
    window: float | None = Field(default=None, gt=0, le=120)
    #: Seconds from the start of one window to the next. By default 0.77, and else 1.
    step: float | None = Field(default=None, ge=0.01, le=120)

    @property
    def libraries(self) -> Sequence[str]:  # type: ignore[override]
        if self.model == _RESEMBLYZER:
            return ("librosa", "numpy", _RESEMBLYZER, "torch")
        return ModelStep.libraries

    @property
    def _head(self) -> str:
        return "ForXVector"

    @property
    def _window_and_step(self) -> tuple[float, float]:
        window, step = (1.6, 0.77) if self.model == _RESEMBLYZER else (2.0, 1.0)
        return self.window or window, self.step or step

    def prepare(self, sample_rate: int | None) -> Self:
        """Find the model, and settle the windows."""
        window, step = self._window_and_step
        if self.model == _RESEMBLYZER:
            _find_resemblyzer_weights()
            return self.model_copy(update={"window": window, "step": step})
        return super().prepare(sample_rate).model_copy(update={"window": window, "step": step})

    def setup(self, device: str) -> None:
        """Load the model onto the device."""
        if self.model != _RESEMBLYZER:
            super().setup(device)
            return
        from speechbuild_models.voice_encoder import VoiceEncoder

        self._encoder = VoiceEncoder(_find_resemblyzer_weights(), device)

    def process(self, audio: Audio) -> dict[str, Any]:
        """Return the embedding."""
        if self.model != _RESEMBLYZER:
            vectors = self._x_vectors(audio)
        elif audio.samples.any():
            vectors = self._encoder.embed_windows(audio, *self._window_and_step)
        else:
            raise Drop("no_embedding", "it is digital silence")
        mean = vectors.mean(axis=0)
        length = np.linalg.norm(mean)
        if not 0 < length < np.inf:
            raise Drop("no_embedding", f"the model gives a vector of length {length}")
        return {"speaker_embedding": mean / length}

    def _x_vectors(self, audio: Audio) -> NDArray[np.float32]:
        """Return a vector for each window. A clip that is too short for the model is repeated."""
        network = self._network
        samples = audio.resampled(network.sample_rate).samples
        size, step = (round(each * network.sample_rate) for each in self._window_and_step)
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
        return np.concatenate(vectors)

    def _least_samples(self) -> int:
        """The model takes a deviation over time, which needs two frames after its last layer."""
        config = self._network.config
        layers = zip(config.tdnn_kernel, config.tdnn_dilation, strict=True)
        return self._network.samples_for(2 + sum((kernel - 1) * gap for kernel, gap in layers))


def _find_resemblyzer_weights() -> Path:
    """Return the file in the installed package, without importing the package."""
    require_extra("speakers", "its default model")
    return Path(str(distribution(_RESEMBLYZER).locate_file("resemblyzer/pretrained.pt")))
