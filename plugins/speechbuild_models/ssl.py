from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from speechbuild import Array, Audio, Model
from speechbuild_models.base import FrameStep
from speechbuild_models.files import read_json

if TYPE_CHECKING:
    from speechbuild_models.network import Frames


class Ssl(FrameStep):
    """The content features of NeMo's FastPitchSSLDataset, of shape (values, frames)."""

    name = "ssl"
    version = 1
    reads = ("audio",)
    writes = (Array("content_embedding", time_axis=1), Array("content_durations"))

    model: Model = "facebook/wav2vec2-base-960h"
    #: What each frame holds: a hidden state of length 1, the CTC head's probabilities or their
    #: logarithms, or the state followed by the probabilities.
    kind: Literal["embedding", "probs", "log_probs", "embedding_and_probs"] = "embedding"
    #: The hidden state that is the embedding: 0 is the transformer's input, and -1 its output.
    layer: int = -1
    #: Average each run of frames that have the same best token.
    merge_repeats: bool = False

    @property
    def batch_tolerance(self) -> float:  # type: ignore[override]
        """Rounding shows most in the logarithms of tiny probabilities."""
        return 1e-2 if self.kind == "log_probs" else 1e-3

    @property
    def _head(self) -> str:
        if self.merge_repeats or self.kind != "embedding":
            return "ForCTC"
        return ""

    def prepare(self, sample_rate: int | None) -> Self:
        """Fetch the model, and check that it has the layer."""
        step = super().prepare(sample_rate)
        layers = read_json(Path(step.model, "config.json")).get("num_hidden_layers")
        if layers and not -layers - 1 <= self.layer <= layers:
            raise ValueError(f"`layer` is {self.layer}, and the model has {layers} layers")
        return step

    def process_batch(self, audio: list[Audio]) -> Iterator[dict[str, Any]]:
        """Yield each clip's content features, and how many `features` frames each of them lasts."""
        clips = [self._samples(each) for each in audio]
        layer = self.layer if self.kind.startswith("embedding") else None
        for own, clip, frames in zip(audio, clips, self._network.encode(clips, layer), strict=True):
            values = self._values(frames)
            starts = self._network.starts(len(values), len(clip))[:-1]
            if self.merge_repeats:
                firsts = np.flatnonzero(np.diff(frames.logits.argmax(1).cpu().numpy(), prepend=-1))
                values, starts = _means_of_runs(values, firsts), starts[firsts]
            yield {"content_embedding": values.T, "content_durations": self._durations(starts, own)}

    def _values(self, frames: "Frames") -> NDArray[np.float32]:
        """Return what `kind` asks for, with a row for each frame."""
        parts = []
        if self.kind.startswith("embedding"):
            parts.append(frames.hidden / frames.hidden.norm(dim=1, keepdim=True).clamp_min(1e-12))
        if self.kind.endswith("probs"):
            log_probs = frames.logits.log_softmax(1)
            parts.append(log_probs if self.kind == "log_probs" else log_probs.exp())
        return np.concatenate([part.cpu().numpy() for part in parts], axis=1)


def _means_of_runs(values: NDArray[np.float32], firsts: NDArray[np.intp]) -> NDArray[np.float32]:
    lengths = np.diff(firsts, append=len(values))
    return np.asarray(np.add.reduceat(values, firsts) / lengths[:, None], dtype=np.float32)
