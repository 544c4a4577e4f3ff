"""Takes utterances through the transducer and the loss, forward and backward."""

import math

import torch
from torch import Tensor

from speechbuild import BuildError, CheckFailed
from speechbuild_rnnt.loss import rnnt_loss
from speechbuild_rnnt.transducer import BLANK, Transducer

_TOLERANCE = 1e-4


class Scorer:
    def __init__(self, bins: int, classes: int) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self._model = Transducer(bins, classes)
        self._compared = False

    def score(self, features: Tensor, tokens: Tensor) -> float | None:
        """The loss, or None unless both it and every gradient are finite."""
        self._model.zero_grad()
        logits = self._model(features, tokens)[None]
        targets = tokens[None].int()
        frames = torch.tensor([logits.shape[1]], dtype=torch.int32)
        labels = torch.tensor([len(tokens)], dtype=torch.int32)
        loss = rnnt_loss(logits, targets, frames, labels, blank=BLANK)
        loss.backward()
        gradients = [parameter.grad for parameter in self._model.parameters()]
        if not (
            loss.isfinite()
            and all(each is not None and each.isfinite().all() for each in gradients)
        ):
            return None
        if not self._compared:
            _compare_with_torchaudio(loss.item(), logits.detach(), targets, frames, labels)
            self._compared = True
        return loss.item()


def _compare_with_torchaudio(ours: float, *arguments: Tensor) -> None:
    try:
        import torchaudio.functional
    except (ImportError, OSError, RuntimeError) as error:
        raise BuildError(
            f"torchaudio does not import beside torch {torch.__version__} ({error}). Install both "
            "from the same index: pip install --force-reinstall torch torchaudio"
        ) from error
    theirs = torchaudio.functional.rnnt_loss(*arguments, blank=BLANK).item()
    if not math.isclose(ours, theirs, rel_tol=_TOLERANCE):
        raise CheckFailed(f"our RNN-T loss is {ours}, and torchaudio's is {theirs}")
