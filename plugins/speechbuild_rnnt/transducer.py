"""A transducer just large enough to carry a dataset's features and tokens to the loss."""

import torch
from torch import Tensor, nn

#: Class 0 is the vocabulary's padding symbol, which no transcript has.
BLANK = 0
SUBSAMPLING = 4
_WIDTH = 32


class Transducer(nn.Module):
    def __init__(self, bins: int, classes: int) -> None:
        super().__init__()
        self.normalise = nn.LayerNorm(bins)
        self.encoder = nn.Conv1d(bins, _WIDTH, 2 * SUBSAMPLING - 1, SUBSAMPLING, SUBSAMPLING - 1)
        self.predictor = nn.Embedding(classes, _WIDTH)
        self.joiner = nn.Linear(_WIDTH, classes)

    def forward(self, features: Tensor, tokens: Tensor) -> Tensor:
        """(frames, bins) and (labels,) give (ceil(frames / 4), labels + 1, classes)."""
        heard = self.encoder(self.normalise(features).T).T
        said = self.predictor(nn.functional.pad(tokens, (1, 0), value=BLANK))
        logits: Tensor = self.joiner(torch.tanh(heard[:, None] + said))
        return logits
