import math

import pytest
import torch
import torchaudio.functional
from hypothesis import given, settings
from hypothesis import strategies as st

from speechbuild_rnnt import rnnt_loss


def problem(lengths, classes=6, blank=0):
    torch.manual_seed(0)
    frames, labels = (torch.tensor(each, dtype=torch.int32) for each in zip(*lengths, strict=True))
    logits = 2 * torch.randn(len(lengths), frames.max(), labels.max() + 1, classes)
    targets = torch.randint(0, classes - 1, (len(lengths), labels.max()), dtype=torch.int32)
    return logits, targets + (blank == 0), frames, labels


def loss_and_gradient(function, logits, *arguments, **options):
    logits = logits.clone().requires_grad_()
    scores = logits if options.get("fused_log_softmax", True) else logits.log_softmax(-1)
    loss = function(scores, *arguments, **options)
    (loss * torch.arange(1, loss.numel() + 1)).sum().backward()
    return loss.detach(), logits.grad


@settings(deadline=None, derandomize=True, max_examples=60)
@given(
    lengths=st.lists(st.tuples(st.integers(1, 10), st.integers(1, 8)), min_size=1, max_size=3),
    blank=st.sampled_from([0, -1]),
    reduction=st.sampled_from(["none", "mean", "sum"]),
    options=st.sampled_from([{}, {"clamp": 0.05}, {"fused_log_softmax": False}]),
)
def test_loss_and_gradient_match_torchaudio(lengths, blank, reduction, options):
    arguments = problem(lengths, blank=blank)
    actual, expected = (
        loss_and_gradient(function, *arguments, blank=blank, reduction=reduction, **options)
        for function in (rnnt_loss, torchaudio.functional.rnnt_loss)
    )
    torch.testing.assert_close(actual[0], expected[0], rtol=1e-4, atol=0)
    torch.testing.assert_close(actual[1], expected[1], rtol=0, atol=1e-4)


@pytest.mark.parametrize(("frames", "labels"), [(1, 0), (5, 0), (2, 9), (300, 80)])
def test_equal_logits_have_the_closed_form(frames, labels):
    logits, *arguments = problem([(frames, labels)])
    expected = (frames + labels) * math.log(6) - math.log(math.comb(frames + labels - 1, labels))
    assert rnnt_loss(logits * 0, *arguments, blank=0).item() == pytest.approx(expected, rel=1e-6)


def test_the_gradient_matches_finite_differences():
    logits, *arguments = problem([(3, 2), (2, 0)], classes=3)
    assert torch.autograd.gradcheck(
        lambda values: rnnt_loss(values, *arguments, blank=0), logits.double().requires_grad_()
    )


@pytest.mark.parametrize(
    ("position", "change", "message"),
    [
        (0, lambda logits: logits[0], "logits should be"),
        (1, lambda targets: targets * 0, "is the blank or is not a class"),
        (1, lambda targets: targets + 6, "is the blank or is not a class"),
        (2, lambda frames: frames + 1, "logit_lengths should be from 1 to 4"),
        (3, lambda labels: labels + 1, "target_lengths should be from 0 to 2"),
        (3, lambda labels: labels.float(), "target_lengths should be integers"),
    ],
)
def test_wrong_arguments_are_refused(position, change, message):
    arguments = list(problem([(4, 2)]))
    arguments[position] = change(arguments[position])
    with pytest.raises(ValueError, match=message):
        rnnt_loss(*arguments, blank=0)
