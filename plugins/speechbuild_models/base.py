"""What the steps share: preparing the model, and the grid of frames."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from speechbuild import Array, Audio, Drop, Model, Step, choose_hop_length, require_extra
from speechbuild_models.files import fetch_with_weights, read_json, weight_patterns

if TYPE_CHECKING:
    from speechbuild_models.network import Network


class ModelStep(Step):
    """Runs a model from `transformers`, on a GPU if there is one."""

    libraries = ("numpy", "torch", "torchaudio", "transformers")
    gpu = True
    #: The files that are loaded beside the weights.
    settings_files: ClassVar[Sequence[str]] = (
        "*config.json",
        "vocab.json",
        "added_tokens.json",
        "special_tokens_map.json",
    )

    #: A hub name, or a folder.
    model: Model

    @property
    def file_patterns(self) -> Sequence[str]:  # type: ignore[override]
        """The files that count in cache keys, which are those that are loaded."""
        if isinstance(self.model, Path) and self.model.is_dir():
            return (*self.settings_files, *weight_patterns(self.model))
        return self.settings_files

    @property
    def _head(self) -> str:
        """How the name of the model's class must end."""
        raise NotImplementedError

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the model, and check that it is of the kind that the step needs."""
        require_extra("models", "it")
        folder = fetch_with_weights(self.model, self.settings_files)
        classes = read_json(folder / "config.json").get("architectures") or ["model of no class"]
        if not any(str(each).endswith(self._head) for each in classes):
            raise ValueError(f"it needs a model {self._head}, and {self.model} is a {classes[0]}")
        if not any(folder.glob("*processor_config.json")):
            raise ValueError(f"{self.model} has no preprocessor_config.json")
        return self.model_copy(update={"model": folder})

    def setup(self, device: str) -> None:
        """Load the model onto the device."""
        from speechbuild_models import network

        self._network: Network = network.Network(Path(self.model), self._head, device)


class FrameStep(ModelStep):
    """Gives durations, in the frames of `features`."""

    #: Samples from one frame to the next. By default that of `features`, or else 256.
    hop_length: int | None = Field(default=None, ge=1)
    #: Seconds. A clip is encoded whole, and attention's cost grows with its square.
    max_duration: float = Field(default=120, gt=0)

    def prepare_beside(self, arrays: Mapping[str, Array]) -> Self:
        """Settle `hop_length`."""
        return self.model_copy(update={"hop_length": choose_hop_length(self.hop_length, arrays)})

    def _samples(self, audio: Audio) -> NDArray[np.float32]:
        if audio.duration > self.max_duration:
            raise Drop("too_long", f"{audio.duration:.3f} s is over {self.max_duration:g} s")
        samples = audio.resampled(self._network.sample_rate).samples
        if len(samples) < self._network.samples_for(1):
            raise Drop("too_short", f"{audio.duration:.3f} s is under one frame of the model")
        return samples

    def _durations(self, starts: NDArray[Any], audio: Audio) -> NDArray[np.int32]:
        """Return each item's frames, given its start in seconds. Together they fill the clip."""
        hop_length = self.hop_length or 1
        frames = 1 + len(audio.samples) // hop_length
        edges = np.rint(starts[1:] * audio.sample_rate / hop_length).clip(0, frames)
        return np.asarray(np.diff(edges, prepend=0, append=frames), dtype=np.int32)
