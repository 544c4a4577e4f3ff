"""`speaker_embedding=`"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from speechbuild import DatasetReader, Transform

if TYPE_CHECKING:
    from numpy.random import Generator


class SpeakerEmbedding(Transform):
    """Replace a clip's `speaker_embedding` with its speaker's mean, or a random mix of the two."""

    name = "speaker_embedding"
    order = 30

    #: `per_sample` leaves the embedding as it is stored.
    speaker_embedding: Literal["per_sample", "mean", "interpolate"] = "per_sample"

    @property
    def reads(self) -> list[str]:
        return ["speaker_embedding", "speaker"] if self._uses_means else []

    @property
    def writes(self) -> list[str]:
        return ["speaker_embedding"] if self._uses_means else []

    @property
    def _uses_means(self) -> bool:
        return self.speaker_embedding != "per_sample"

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        if self._uses_means:
            means = dataset.require_statistic("speaker_embeddings", self.name)
            self._means = {name: np.array(mean, np.float32) for name, mean in means.items()}

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        if not self._uses_means:
            return {}
        # Drawn in both modes, so that the choice between them changes no later draw.
        own_share = random.random()
        if self.speaker_embedding == "mean":
            own_share = 0.0
        mean, own = self._means[sample["speaker"]], sample["speaker_embedding"]
        mix = (1 - own_share) * mean + own_share * own
        return {"speaker_embedding": mix / (np.linalg.norm(mix) or 1)}
