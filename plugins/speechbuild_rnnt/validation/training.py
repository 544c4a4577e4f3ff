"""Trains a transducer for a fixed number of steps."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch

from speechbuild_rnnt.validation.batches import Batcher
from speechbuild_rnnt.validation.corpus import Example
from speechbuild_rnnt.validation.transducer import Transducer, seeded

_PEAK_RATE, _WARM_UP_SHARE = 4e-3, 0.15
# Lengths are blurred by this much before sorting, so that each epoch has other batches.
_JITTER = 0.15


def train(
    utterances: list[Example], batcher: Batcher, steps: int, random: np.random.Generator
) -> Transducer:
    """Return a transducer that has been trained on the utterances for this many steps."""
    inputs = utterances[0].features.shape[1] * batcher.stride
    with seeded(int(random.integers(2**62)), batcher.device):
        model = Transducer(inputs, batcher.classes).to(batcher.device)
        parameters = list(model.parameters())
        optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
        for step, group in enumerate(islice(_epochs(utterances, batcher, random), steps)):
            done = (step + 0.5) / steps
            ramp = min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))
            optimizer.param_groups[0]["lr"] = _PEAK_RATE * ramp
            batch = batcher.pad(group)
            optimizer.zero_grad()
            (model.losses(batch).sum() / batch.token_counts.sum()).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1)
            optimizer.step()
    return model.eval().requires_grad_(False)


def _epochs(
    utterances: list[Example], batcher: Batcher, random: np.random.Generator
) -> Iterator[list[Example]]:
    lengths = np.array([len(each.features) for each in utterances])
    while True:
        order = np.argsort(lengths * random.uniform(1 - _JITTER, 1 + _JITTER, len(lengths)))
        groups = list(batcher.group(utterances[number] for number in order))
        yield from (groups[number] for number in random.permutation(len(groups)))
