"""Batches for the loss, and its comparison with a reference. This needs only torch."""

import torch

from speechbuild_rnnt import rnnt_loss
from tests.common.rnnt_references import by_enumeration, costs_and_gradients


def problem(lengths, classes=6, blank=-1, big_blanks=0, seed=0):
    """Logits, targets and both lengths, from each utterance's (frames, labels)."""
    random = torch.Generator().manual_seed(seed)
    frames, labels = (torch.tensor(each, dtype=torch.int32) for each in zip(*lengths, strict=True))
    shape = (len(lengths), frames.max(), labels.max() + 1, classes)
    allowed = [each for each in range(classes) if not 0 <= blank % classes - each <= big_blanks]
    picks = torch.randint(len(allowed), (len(lengths), labels.max()), generator=random)
    targets = torch.tensor(allowed, dtype=torch.int32)[picks]
    return [2 * torch.randn(shape, generator=random), targets, frames, labels]


def weights_for(loss):
    """Unequal, so that no utterance can take another's."""
    return torch.linspace(1, -0.5, loss.numel(), device=loss.device).reshape(loss.shape)


def loss_and_gradient(function, device, logits, *others, **options):
    logits = logits.detach().to(device, copy=True).requires_grad_()
    loss = function(logits, *(each.to(device) for each in others), **options)
    loss.backward(weights_for(loss).to(loss.dtype))
    return loss.detach().cpu(), logits.grad.cpu()


def assert_matches(device, arguments, reference=by_enumeration, **options):
    costs, gradient = loss_and_gradient(rnnt_loss, device, *arguments, reduction="none", **options)
    expected_costs, expected = costs_and_gradients(reference, *arguments, **options)
    expected *= weights_for(costs)[:, None, None, None]
    assert gradient.dtype == arguments[0].dtype
    torch.testing.assert_close(costs.double(), expected_costs, rtol=1e-4, atol=0)
    # Half precision cannot come nearer than its own rounding.
    rounding = torch.finfo(gradient.dtype).eps / 2
    torch.testing.assert_close(gradient.double(), expected, rtol=rounding, atol=1e-4)
