"""The loss on each backend. This file needs only torch, numba and pytest."""

import math
import os

import pytest
import torch

from speechbuild_rnnt import rnnt_loss
from tests.common.rnnt_references import by_recursion
from tests.plugins.rnnt_loss.problems import assert_matches, loss_and_gradient, problem

RAGGED = [(5, 3), (1, 4), (3, 0), (4, 2)]
VARIANTS = [
    {},
    {"fastemit_lambda": 0.3},
    {"big_blank_durations": (2, 4), "sigma": 0.05},
    {"clamp": 0.1},
    {"fused_log_softmax": False},
]
EVERYTHING = {"fastemit_lambda": 0.3, "big_blank_durations": (2, 4), "sigma": 0.05, "clamp": 0.4}


@pytest.fixture
def compiled(backend):
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        pytest.skip("too large for the simulator")
    return backend


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_each_variant_is_the_sum_over_all_paths(backend, options):
    assert_matches(backend, problem(RAGGED, classes=11, blank=7, big_blanks=2), blank=7, **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_all_variants_at_once_in_each_precision(backend, dtype):
    logits, *others = problem(RAGGED, classes=11, big_blanks=2)
    assert_matches(backend, [logits.to(dtype), *others], **EVERYTHING)


@pytest.mark.parametrize(("frames", "labels"), [(1, 0), (5, 0), (2, 9), (9, 6)])
def test_equal_logits_have_the_closed_form(backend, frames, labels):
    logits, *others = problem([(frames, labels)])
    expected = (frames + labels) * math.log(6) - math.log(math.comb(frames + labels - 1, labels))
    assert rnnt_loss(logits.to(backend) * 0, *others).item() == pytest.approx(expected, rel=1e-6)


def test_padding_is_never_read_and_gets_no_gradient(backend):
    logits, targets, frames, labels = problem(RAGGED)
    logits = torch.nn.functional.pad(logits, (0, 0, 0, 1, 0, 1))
    for b, (t, u) in enumerate(RAGGED):
        logits[b, t:] = logits[b, :, u + 1 :] = math.nan
        targets[b, u:] = -(10**6)
    assert_matches(backend, [logits, targets.long(), frames.long(), labels.short()])


def test_strided_logits_equal_contiguous_ones(backend):
    logits, *others = problem([(3, 2), (2, 1)])
    strided = logits.transpose(1, 3).contiguous().transpose(1, 3)
    assert not strided.is_contiguous()
    assert_matches(backend, [strided, *others])


@pytest.mark.parametrize("mask", [-1e4, -1e30, -math.inf])
def test_masked_classes_and_dead_ends_leave_the_rest_exact(backend, mask):
    logits, targets, frames, labels = problem([(5, 2)], big_blanks=1)
    targets[0] = torch.tensor([1, 2])
    logits[..., 0] = mask
    logits[0, 2, 1, [2, 4, 5]] = mask
    assert_matches(backend, [logits, targets, frames, labels], big_blank_durations=[2])


def test_an_impossible_transcript_costs_infinity_and_has_no_gradient(backend):
    logits, targets, *lengths = problem([(3, 1)])
    logits[..., targets[0, 0]] = -math.inf
    cost, gradient = loss_and_gradient(rnnt_loss, backend, logits, targets, *lengths)
    assert cost == math.inf
    assert not gradient.any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_logit_that_is_not_finite_shows_in_its_own_utterance_alone(backend, dtype, bad):
    logits, targets, *lengths = problem([(3, 1), (3, 1)], classes=37)
    logits[1, 1, 0, (targets[1, 0] + 1) % 36] = bad
    costs, gradient = loss_and_gradient(
        rnnt_loss, backend, logits.to(dtype), targets, *lengths, reduction="none", clamp=1
    )
    assert costs.isfinite().tolist() == [True, False]
    assert gradient.isfinite().flatten(1).all(1).tolist() == [True, False]


def test_reductions_and_a_second_backward_pass(backend):
    logits, *others = problem([(3, 2), (2, 1)])
    logits = logits.to(backend).requires_grad_()
    with torch.no_grad():
        each = rnnt_loss(logits, *others, reduction="none")
    total, mean = rnnt_loss(logits, *others, reduction="sum"), rnnt_loss(logits, *others)
    assert (total, mean) == (each.sum(), each.mean())
    first, again = (torch.autograd.grad(total, logits, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, again)
    assert torch.equal(torch.autograd.grad(mean, logits)[0], first / 2)


def test_an_empty_batch_sums_to_zero(backend):
    nothing = [each[:0] for each in problem([(2, 1)])]
    loss, gradient = loss_and_gradient(rnnt_loss, backend, *nothing, reduction="sum")
    assert (loss, gradient.shape) == (0, nothing[0].shape)


def test_the_gradient_matches_finite_differences(compiled):
    logits, *others = problem([(3, 2), (2, 0)], classes=4, big_blanks=1)
    assert torch.autograd.gradcheck(
        lambda values: rnnt_loss(values, *others, big_blank_durations=[2], sigma=0.1),
        logits.to(compiled, torch.float64).requires_grad_(),
    )


@pytest.mark.parametrize(
    ("lengths", "classes"),
    [([(700, 1100), (90, 1050)], 8), ([(40, 20), (33, 31), (9, 2)], 1031), ([(200, 60)] * 3, 29)],
    ids=["more labels than a block has threads", "many classes", "characters"],
)
def test_large_lattices_keep_their_precision(compiled, lengths, classes):
    assert_matches(compiled, problem(lengths, classes, big_blanks=2), by_recursion, **EVERYTHING)


def test_results_do_not_depend_on_the_number_of_threads(compiled, monkeypatch):
    arguments, results = problem([(50, 30), (41, 12), (9, 33)], classes=200), []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(loss_and_gradient(rnnt_loss, compiled, *arguments, reduction="none"))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_more_than_two_to_the_31_logits(compiled):
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (torch.cuda.mem_get_info()[0] if compiled == "cuda" else room) < 12e9:
        pytest.skip("this needs 12 GB of memory")
    small, *others = problem([(3, 2)] * 17, classes=2048)
    # Nearly all is padding, whose pages are never touched.
    logits = torch.empty(17, 256, 256, 2048, dtype=torch.bfloat16, device=compiled)
    assert logits[:-1].numel() >= 2**31
    logits[:, :3, :3] = small
    costs = rnnt_loss(logits.requires_grad_(), *others, reduction="none")
    (gradient,) = torch.autograd.grad(costs.sum(), logits)
    alone = logits[:, :3, :3].detach().requires_grad_()
    expected = rnnt_loss(alone, *others, reduction="none")
    assert torch.equal(costs, expected)
    assert torch.equal(gradient[:, :3, :3], *torch.autograd.grad(expected.sum(), alone))
    assert not gradient[-1, -1].any()
    assert not gradient[-1, :3, 3:].any()
