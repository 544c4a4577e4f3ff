"""A transducer that is small enough to train in a minute on one core.

Its predictor knows just the last two tokens, so it cannot recite a transcript without listening.
Its joiner is a plain sum, which learns to align sentences in far fewer steps than a hidden layer.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from speechbuild_rnnt.loss import rnnt_loss
from speechbuild_rnnt.validation.batches import Batch

_WIDTH, _LAYERS, _KERNEL, _DROPOUT = 96, 3, 5, 0.1
_CONTEXT = 2
_MAX_TOKENS_PER_FRAME = 2


class Transducer(nn.Module):
    def __init__(self, inputs: int, classes: int) -> None:
        super().__init__()
        self.blank = classes - 1
        self.entry = nn.Linear(inputs, _WIDTH)
        self.norms = nn.ModuleList(nn.LayerNorm(_WIDTH) for _ in range(_LAYERS))
        self.convolutions = nn.ModuleList(
            nn.Conv1d(_WIDTH, _WIDTH, _KERNEL, padding=_KERNEL // 2) for _ in range(_LAYERS)
        )
        self.exit = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, classes))
        self.embedding = nn.Embedding(classes, _WIDTH // _CONTEXT)
        self.predictor = nn.Linear(_WIDTH, classes)

    def forward(self, batch: Batch) -> Tensor:
        """Return the logits, as (batch, frames, tokens + 1, classes)."""
        return self._encode(batch)[:, :, None] + self._predict(batch.tokens)[:, None]

    def losses(self, batch: Batch) -> Tensor:
        """Return each utterance's RNN-T loss."""
        counts = batch.frame_counts, batch.token_counts
        return rnnt_loss(self(batch), batch.tokens, *counts, reduction="none")

    def transcribe(self, batch: Batch) -> Iterator[list[int]]:
        """Yield each utterance's greedy tokens, leaping over each run of blanks."""
        for heard, count in zip(self._encode(batch), batch.frame_counts.tolist(), strict=True):
            tokens: list[int] = []
            frame = 0
            while len(tokens) < _MAX_TOKENS_PER_FRAME * count:
                said = self._predict(batch.tokens.new_tensor([tokens[-_CONTEXT:]]))[0, -1]
                best = (heard[frame:count] + said).argmax(1).tolist()
                ahead = next((at for at, each in enumerate(best) if each != self.blank), None)
                if ahead is None:
                    break
                tokens.append(best[ahead])
                frame += ahead
            yield tokens

    def _encode(self, batch: Batch) -> Tensor:
        x = self.entry(batch.features)
        inside = (torch.arange(x.shape[1]) < batch.frame_counts[:, None])[..., None].to(x.device)
        for norm, convolution in zip(self.norms, self.convolutions, strict=True):
            branch = convolution((norm(x) * inside).mT).mT.relu()
            x = x + nn.functional.dropout(branch, _DROPOUT, self.training)
        heard: Tensor = self.exit(x)
        return heard

    def _predict(self, tokens: Tensor) -> Tensor:
        before = nn.functional.pad(tokens, (_CONTEXT, 0), value=self.blank).unfold(1, _CONTEXT, 1)
        said: Tensor = self.predictor(self.embedding(before).flatten(2))
        return said


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seed torch and enable gradients for the block, then restore the caller's random state."""
    gpus = [] if device == "cpu" else [torch.device(device).index or 0]
    with torch.random.fork_rng(devices=gpus), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield
