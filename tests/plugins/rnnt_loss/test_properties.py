"""The loss on each backend, over generated shapes."""

import os
from functools import partial

import pytest
import torch

from speechbuild_rnnt import rnnt_loss
from tests.common.rnnt_references import by_enumeration, by_recursion, costs_and_gradients
from tests.plugins.rnnt_loss.problems import assert_matches, loss_and_gradient, problem

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies
# The simulator starts a Python thread for each of CUDA's. `make bench` gives it more examples.
count = 12 if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1" else 40
examples = hypothesis.settings(
    deadline=None, derandomize=True, max_examples=int(os.environ.get("SPEECHBUILD_EXAMPLES", count))
)


def lengths(frames, labels):
    return st.lists(st.tuples(st.integers(1, frames), labels), min_size=1, max_size=3)


@examples
@hypothesis.given(
    # torchaudio does not take an empty transcript.
    sizes=lengths(7, st.integers(1, 5)),
    classes=st.integers(2, 40),
    blank=st.sampled_from([0, 1, -1]),
    reduction=st.sampled_from(["none", "mean", "sum"]),
    options=st.sampled_from([{}, {"clamp": 0.05}, {"fused_log_softmax": False}]),
)
def test_it_matches_torchaudio(backend, sizes, classes, blank, reduction, options):
    def call(function, logits, *others):
        scores = logits if options.get("fused_log_softmax", True) else logits.log_softmax(-1)
        return function(scores, *others, blank=blank, reduction=reduction, **options)

    theirs = pytest.importorskip("torchaudio.functional").rnnt_loss
    arguments = problem(sizes, classes, blank)
    actual = loss_and_gradient(partial(call, rnnt_loss), backend, *arguments)
    expected = loss_and_gradient(partial(call, theirs), "cpu", *arguments)
    torch.testing.assert_close(actual[0], expected[0], rtol=1e-4, atol=0)
    torch.testing.assert_close(actual[1], expected[1], rtol=0, atol=1e-4)


@examples
@hypothesis.given(
    sizes=lengths(5, st.integers(0, 3)),
    classes=st.integers(5, 20),
    blank=st.sampled_from([3, -1]),
    options=st.fixed_dictionaries(
        {
            "big_blank_durations": st.lists(st.integers(2, 6), max_size=3),
            "sigma": st.sampled_from([0, 0.05, 1]),
            "fastemit_lambda": st.sampled_from([0, 0.01, 1]),
            "clamp": st.sampled_from([-1, 0, 0.2]),
            "fused_log_softmax": st.booleans(),
        }
    ),
)
def test_any_mix_of_variants_is_the_sum_over_all_paths(backend, sizes, classes, blank, options):
    arguments = problem(sizes, classes, blank, big_blanks=len(options["big_blank_durations"]))
    assert_matches(backend, arguments, blank=blank, **options)


def test_the_reference_for_large_lattices_is_the_sum_over_all_paths():
    arguments = problem([(5, 3), (2, 0)], big_blanks=2)
    options = {"big_blank_durations": (2, 3), "sigma": 0.1, "fastemit_lambda": 0.5}
    torch.testing.assert_close(
        *(costs_and_gradients(way, *arguments, **options) for way in (by_recursion, by_enumeration))
    )
