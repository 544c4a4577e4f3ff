"""Pads utterances into batches whose cost is bounded."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence

from speechbuild_rnnt.validation.corpus import Corpus, Example

_FRAMES_PER_SECOND = 25
# Work is counted in logits. The recursions cost a cell about as much as this many more.
_WORK_PER_CELL = 100
_WORK_PER_BATCH, _UTTERANCES_PER_BATCH = 6_000_000, 32
#: No one utterance may take more. With an alphabet, that is about 40 s of speech.
MAX_WORK = 100_000_000


class Batch(NamedTuple):
    rows: list[int]
    #: (batch, frames, bins · stride): each frame is `stride` of the features' own, side by side.
    features: Tensor
    tokens: Tensor
    frame_counts: Tensor
    token_counts: Tensor


class Batcher:
    """Groups and pads examples for the transducer, within a bound on each batch's work."""

    def __init__(self, corpus: Corpus, device: str) -> None:
        rate = corpus.fields[corpus.features]["rate"] or 100
        self.stride = max(1, round(rate / _FRAMES_PER_SECOND))
        #: The last is the blank.
        self.classes = len(corpus.symbols) + 1
        self.device = device

    def work(self, frames: int, tokens: int) -> int:
        """Return the cost of an utterance of this size, counted in logits."""
        return -(-frames // self.stride) * (tokens + 1) * (self.classes + _WORK_PER_CELL)

    def group(self, utterances: Iterable[Example]) -> Iterator[list[Example]]:
        """Yield batches in the order given, which should be about that of the lengths."""
        group: list[Example] = []
        frames = tokens = 0
        for each in utterances:
            frames, tokens = max(frames, len(each.features)), max(tokens, len(each.tokens))
            work = (len(group) + 1) * self.work(frames, tokens)
            if group and (work > _WORK_PER_BATCH or len(group) == _UTTERANCES_PER_BATCH):
                yield group
                group, frames, tokens = [], len(each.features), len(each.tokens)
            group.append(each)
        if group:
            yield group

    def by_length(self, utterances: Iterable[Example]) -> Iterator[list[Example]]:
        """Yield batches, from the shortest utterances to the longest."""
        return self.group(sorted(utterances, key=lambda each: len(each.features)))

    def pad(self, group: list[Example]) -> Batch:
        """Return a padded batch, with each utterance at zero mean and unit variance."""
        own = [layer_norm(torch.from_numpy(each.features), each.features.shape) for each in group]
        features = pad_sequence(own, batch_first=True)
        features = torch.nn.functional.pad(features, (0, 0, 0, -features.shape[1] % self.stride))
        tokens = pad_sequence([torch.from_numpy(each.tokens) for each in group], batch_first=True)
        return Batch(
            [each.row for each in group],
            features.unflatten(1, (-1, self.stride)).flatten(2).to(self.device),
            tokens.to(self.device),
            torch.tensor([-(-len(each.features) // self.stride) for each in group]),
            torch.tensor([len(each.tokens) for each in group]),
        )
