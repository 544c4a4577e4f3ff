from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from speechbuild import Array, Audio, Model
from speechbuild_models.base import FrameStep
from speechbuild_models.files import read_json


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

    def process(self, audio: Audio) -> dict[str, Any]:
        """Return the content features, and the number of `features` frames that each lasts."""
        samples = self._samples(audio)
        output = self._network.run([samples], output_hidden_states=True)
        parts = []
        if self.kind.startswith("embedding"):
            hidden = output.hidden_states[self.layer][0]
            parts.append(hidden / hidden.norm(dim=1, keepdim=True).clamp_min(1e-12))
        if self.kind.endswith("probs"):
            log_probs = output.logits[0].log_softmax(1)
            parts.append(log_probs if self.kind == "log_probs" else log_probs.exp())
        values = np.concatenate([part.cpu().numpy() for part in parts], axis=1)
        starts = self._network.starts(len(values), len(samples))[:-1]
        if self.merge_repeats:
            firsts = np.flatnonzero(np.diff(output.logits[0].argmax(1).cpu().numpy(), prepend=-1))
            values, starts = _means_of_runs(values, firsts), starts[firsts]
        return {"content_embedding": values.T, "content_durations": self._durations(starts, audio)}


def _means_of_runs(values: NDArray[np.float32], firsts: NDArray[np.intp]) -> NDArray[np.float32]:
    lengths = np.diff(firsts, append=len(values))
    return np.asarray(np.add.reduceat(values, firsts) / lengths[:, None], dtype=np.float32)
