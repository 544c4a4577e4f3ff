"""Takes utterances through an untrained transducer and the loss, forward and backward."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from speechbuild import BuildError, CheckFailed
from speechbuild_rnnt.loss import rnnt_loss
from speechbuild_rnnt.validation.batches import MAX_WORK, Batch, Batcher
from speechbuild_rnnt.validation.corpus import Corpus, Example, fail
from speechbuild_rnnt.validation.transducer import Transducer, seeded

_TOLERANCE = 1e-4
# Beyond a lattice of about this size, torchaudio's own gradient is off by more than the tolerance.
_COMPARED_FRAMES, _COMPARED_TOKENS = 12, 6


class Passes(NamedTuple):
    loss_per_token: float
    too_large: int
    warnings: list[str]


def run_passes(corpus: Corpus, rows: list[int], device: str) -> Passes:
    """Take rows forward and backward. Raise CheckFailed if a loss or gradient is not finite."""
    batcher = Batcher(corpus, device)
    large = [row for row in rows if batcher.work(corpus.frames[row], corpus.tokens[row]) > MAX_WORK]
    ordered = sorted(rows, key=lambda row: corpus.frames[row])
    model, faults = None, []
    loss = tokens = 0.0
    with seeded(0, device):
        for group in batcher.group(_cropped(each, batcher) for each in corpus.read(ordered)):
            batch = batcher.pad(group)
            model = model or Transducer(batch.features.shape[2], batcher.classes).to(device).eval()
            batch_loss = _step(model, batch)
            if batch_loss is None:
                alone = [each for each in group if _step(model, batcher.pad([each])) is None]
                cause = "its loss or its gradient is not finite"
                faults += [corpus.fault(each.row, cause) for each in alone or group]
                continue
            if not tokens:
                _compare_with_torchaudio(model(batch).detach(), batch)
            loss, tokens = loss + batch_loss, tokens + batch.token_counts.sum().item()
    if faults:
        raise fail(faults)
    warnings = []
    if large:
        warnings.append(
            f"{len(large):,} of those scored, such as {corpus.value('id', large[0])!r}, are so "
            "long that only their start went through the loss"
        )
    return Passes(round(loss / tokens, 4), len(large), warnings)


def _cropped(utterance: Example, batcher: Batcher) -> Example:
    row, features, tokens = utterance
    while batcher.work(len(features), len(tokens)) > MAX_WORK and len(features) + len(tokens) > 2:
        features, tokens = features[: -(-len(features) // 2)], tokens[: -(-len(tokens) // 2)]
    return Example(row, features, tokens)


def _step(model: Transducer, batch: Batch) -> float | None:
    """Return the summed loss, or None unless both it and every gradient are finite."""
    loss = model.losses(batch).sum()
    gradients = torch.autograd.grad(loss, list(model.parameters()))
    is_finite = (
        loss.isfinite() and torch.cat([each.flatten() for each in gradients]).isfinite().all()
    )
    return loss.item() if is_finite else None


def _compare_with_torchaudio(logits: Tensor, batch: Batch) -> None:
    """Compare the losses of the whole batch, and the gradients of its first corner."""
    try:
        import torchaudio.functional
    except (ImportError, OSError, RuntimeError) as error:
        raise BuildError(
            f"torchaudio does not import beside torch {torch.__version__} ({error}). Install both "
            "from the same index: pip install --force-reinstall torch torchaudio"
        ) from error

    def both(logits: Tensor) -> tuple[Tensor, Tensor]:
        _, frames, places, _ = logits.shape
        counts = batch.frame_counts.clamp(max=frames), batch.token_counts.clamp(max=places - 1)
        rest = [each.int().cpu().contiguous() for each in (batch.tokens[:, : places - 1], *counts)]
        theirs = torchaudio.functional.rnnt_loss(logits.cpu().contiguous(), *rest, reduction="none")
        return rnnt_loss(logits, rest[0], rest[1], rest[2], reduction="none").cpu(), theirs

    for ours, theirs in zip(*(losses.tolist() for losses in both(logits)), strict=True):
        if not math.isclose(ours, theirs, rel_tol=_TOLERANCE):
            raise CheckFailed(
                f"our RNN-T loss on {logits.device} is {ours}; torchaudio's is {theirs}"
            )
    corner = logits[:, :_COMPARED_FRAMES, : _COMPARED_TOKENS + 1].clone().requires_grad_()
    first, second = (torch.autograd.grad(losses.sum(), corner)[0] for losses in both(corner))
    gap = (first - second).abs().max().item()
    if not gap <= _TOLERANCE:
        raise CheckFailed(f"our RNN-T gradient on {logits.device} is {gap:.2g} from torchaudio's")
