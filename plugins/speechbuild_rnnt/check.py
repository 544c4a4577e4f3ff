from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from speechbuild import Check, CheckFailed, Dataset

# Frames times labels times classes, of which a few float32 copies are held at once.
_MAX_LATTICE = 400_000_000
_SHOWN = 10


class RnntCheck(Check):
    """Shows that a transducer can take a training step on the shards as they are."""

    name = "rnnt"
    libraries = ("numba", "torch", "torchaudio", "webdataset")

    #: The array that the model hears.
    features: str = "fbank"
    #: Bounds the cost, whatever the size of the corpus.
    max_utterances: int = Field(256, ge=1)

    @property
    def reads(self) -> tuple[str, str]:
        return self.features, "text_tokens"

    def run(self, dataset: Dataset, device: str) -> dict[str, Any]:
        import torch

        from speechbuild_rnnt.scoring import Scorer

        classes = len(_symbols(dataset))
        faults: list[str] = []
        losses: list[float] = []
        scorer = None
        token_count = too_large = 0
        for name, features, tokens in self._utterances(dataset, faults):
            if len(features) * len(tokens) * classes > _MAX_LATTICE:
                too_large += 1
                continue
            scorer = scorer or Scorer(features.shape[1], classes)
            loss = scorer.score(torch.from_numpy(features).float(), torch.from_numpy(tokens))
            if loss is None:
                faults.append(f"{name!r}: its loss or its gradient is not finite")
            else:
                losses.append(loss)
                token_count += len(tokens)
        if faults:
            heading = f"{len(faults)} of the utterances read cannot be trained on:"
            raise CheckFailed("\n  ".join([heading, *faults[:_SHOWN]]))
        if not losses:
            raise CheckFailed(f"all {too_large} utterances read are too long to train on")
        share = f"{len(losses):,} of {len(dataset):,} utterances"
        return {
            "summary": f"loss and gradient are finite on {share} ({device})",
            "device": device,
            "scored": len(losses),
            "share_scored": len(losses) / len(dataset),
            "too_large": too_large,
            "loss_per_token": round(sum(losses) / token_count, 4),
        }

    def _utterances(
        self, dataset: Dataset, faults: list[str]
    ) -> Iterator[tuple[str, NDArray[Any], NDArray[np.int64]]]:
        """Each sound sample's id, features as (frames, bins), and dense tokens."""
        from speechbuild_rnnt.reading import read_back

        numbers = {
            ord(each): number for number, each in enumerate(_symbols(dataset)) if len(each) == 1
        }
        time_axis = dataset.info["fields"].get(self.features, {}).get("time_axis") or 0
        members = [f"{field}.npy" for field in self.reads]
        for sample in read_back(dataset, members, self.max_utterances):
            name = sample["json"]["id"]
            if absent := [member for member in members if member not in sample]:
                faults.append(f"{name!r}: it has no {absent[0]}")
                continue
            features, points = (sample[member] for member in members)
            if features.ndim != 2 or not features.size or not np.isfinite(features).all():
                faults.append(f"{name!r}: {self.features} is not a matrix of finite numbers")
            elif not len(points) or not numbers.keys() >= set(points.tolist()):
                faults.append(f"{name!r}: text_tokens is empty, or is not in the vocabulary")
            else:
                tokens = np.array([numbers[point] for point in points.tolist()])
                yield name, np.moveaxis(features, time_axis, 0), tokens


def _symbols(dataset: Dataset) -> list[str]:
    vocabulary = dataset.info["statistics"].get("vocabulary")
    if not vocabulary:
        raise CheckFailed("the dataset has no vocabulary. Add the `text` step.")
    return list(vocabulary["symbols"])
