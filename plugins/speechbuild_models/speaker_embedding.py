from collections import defaultdict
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
#: The most windows in one pass of Resemblyzer and of an x-vector model.
_WINDOWS_PER_PASS = {"cpu": (64, 8), "cuda": (512, 64)}

Floats = NDArray[np.float32]


class SpeakerEmbedding(ModelStep):
    """The mean voice embedding of a clip's windows, of length 1."""

    name = "speaker_embedding"
    version = 1
    reads = ("audio",)
    writes = (Array("speaker_embedding", time_axis=None),)
    batch_tolerance = 1e-4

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
            find_resemblyzer_weights()
            return self.model_copy(update={"window": window, "step": step})
        return super().prepare(sample_rate).model_copy(update={"window": window, "step": step})

    def setup(self, device: str) -> None:
        """Load the model onto the device."""
        self._device_kind = device.partition(":")[0]
        if self.model != _RESEMBLYZER:
            super().setup(device)
            return
        from speechbuild_models.voice_encoder import VoiceEncoder

        self._encoder = VoiceEncoder(find_resemblyzer_weights(), device)

    def process(self, audio: Audio) -> dict[str, Any]:
        """Return the embedding."""
        [outcome] = self.embed_together([audio])
        if isinstance(outcome, Drop):
            raise outcome
        return outcome

    def process_batch(self, audio: list[Audio]) -> list[dict[str, Any] | Drop]:
        """Return each clip's embedding. On the CPU clips run alone, so that results are exact."""
        if self._device_kind == "cpu":
            return [outcome for clip in audio for outcome in self.embed_together([clip])]
        return self.embed_together(audio)

    def embed_together(self, clips: list[Audio]) -> list[dict[str, Any] | Drop]:
        """Return each clip's embedding. Windows of one length share passes, so none is padded."""
        by_length: dict[int, list[tuple[int, Floats]]] = defaultdict(list)
        for number, clip in enumerate(clips):
            for window in self._windows_of(clip):
                by_length[len(window)].append((number, window))
        vectors: list[list[Floats]] = [[] for _ in clips]
        for group in by_length.values():
            numbers, windows = zip(*group, strict=True)
            for number, vector in zip(numbers, self._embed(list(windows)), strict=True):
                vectors[number].append(vector)
        return list(map(_mean_embedding, vectors))

    def _windows_of(self, audio: Audio) -> list[Floats]:
        """Return the model's input for each window. Resemblyzer has none for digital silence."""
        if self.model != _RESEMBLYZER:
            return self._waveform_windows(audio)
        if not audio.samples.any():
            return []
        return self._encoder.windows_of(audio, *self._window_and_step)

    def _waveform_windows(self, audio: Audio) -> list[Floats]:
        """Return the samples of each window. A clip that is too short for the model is repeated."""
        rate = self._network.sample_rate
        samples = audio.resampled(rate).samples
        size, step = (round(each * rate) for each in self._window_and_step)
        least = self._least_samples()
        windows = [
            samples[at : at + size] for at in range(0, max(len(samples) - size, 0) + 1, step)
        ]
        if len(windows[0]) < least:
            return [np.resize(each, least) for each in windows]
        return windows

    def _embed(self, windows: list[Floats]) -> Floats:
        """Return a vector for each of some windows of one length."""
        for_resemblyzer, for_x_vectors = _WINDOWS_PER_PASS[self._device_kind]
        if self.model == _RESEMBLYZER:
            run, most = self._encoder.embed, for_resemblyzer
        else:
            run, most = self._x_vectors, for_x_vectors
        return np.concatenate([run(windows[at : at + most]) for at in range(0, len(windows), most)])

    def _x_vectors(self, windows: list[Floats]) -> Floats:
        return np.asarray(self._network.run(windows).embeddings.cpu())

    def _least_samples(self) -> int:
        """The model takes a deviation over time, which needs two frames after its last layer."""
        config = self._network.config
        layers = zip(config.tdnn_kernel, config.tdnn_dilation, strict=True)
        return self._network.samples_for(2 + sum((kernel - 1) * gap for kernel, gap in layers))


def _mean_embedding(vectors: list[Floats]) -> dict[str, Any] | Drop:
    if not vectors:
        return Drop("no_embedding", "it is digital silence")
    mean = np.mean(vectors, axis=0)
    length = np.linalg.norm(mean)
    if not 0 < length < np.inf:
        return Drop("no_embedding", f"the model gives a vector of length {length}")
    return {"speaker_embedding": mean / length}


def find_resemblyzer_weights() -> Path:
    """Return the file in the installed package, without importing the package."""
    require_extra("speakers", "its default model")
    return Path(str(distribution(_RESEMBLYZER).locate_file("resemblyzer/pretrained.pt")))
