import math
import re
import subprocess
import sys

import pytest
import torch

from speechbuild_rnnt import loss, rnnt_loss, workspace_size
from tests.plugins.rnnt_loss.problems import problem

NAMES = ("logits", "targets", "logit_lengths", "target_lengths")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": torch.zeros(4, 3, 6)}, "logits should be floats of shape (batch, frames,"),
        ({"logits": torch.zeros(2, 4, 3, 6).long()}, "not torch.int64 of shape (2, 4, 3, 6)"),
        ({"logits": torch.zeros(2, 4, 2, 6)}, "target_lengths[0] is 2, and should be from 0 to 1"),
        ({"logits": torch.zeros(2, 4, 3, 6, device="meta")}, "on the CPU or on CUDA, not on meta"),
        ({"targets": torch.tensor([[1, 2], [5, 0]])}, "targets[1, 0] is 5, which is a blank"),
        ({"targets": torch.tensor([[1, 6], [1, 0]])}, "[0, 1] is 6, which is not among the 6"),
        ({"targets": torch.tensor([[1, 2], [-1, 0]])}, "[1, 0] is -1, which is not among the 6"),
        ({"targets": torch.tensor([[1, 2**32], [1, 0]])}, "is 4294967296, which is not among"),
        ({"targets": torch.tensor([[1], [1]])}, "target_lengths[0] is 2, and should be from 0 to"),
        ({"targets": torch.tensor([[1, 2]])}, "targets should be integers of shape (2, labels)"),
        ({"targets": torch.tensor([[1, 4], [1, 0]]), "big_blank_durations": [2]}, "is a blank"),
        ({"logit_lengths": torch.tensor([4, 5])}, "logit_lengths[1] is 5, and should be from 1 to"),
        ({"logit_lengths": torch.tensor([0, 4])}, "logit_lengths[0] is 0"),
        ({"logit_lengths": [4, 3]}, "not a list: pass a tensor"),
        ({"target_lengths": torch.tensor([2, -1])}, "target_lengths[1] is -1"),
        ({"target_lengths": torch.tensor([2.0, 1])}, "target_lengths should be integers"),
        ({"blank": 6}, "blank is 6, and there are 6 classes"),
        ({"blank": 1, "big_blank_durations": [2, 4]}, "the 2 classes below the blank"),
        ({"big_blank_durations": [0]}, "whole numbers of frames, not [0]"),
        ({"big_blank_durations": [2.5]}, "whole numbers of frames, not [2.5]"),
        ({"fastemit_lambda": -1}, "fastemit_lambda should be finite and 0 or more"),
        ({"sigma": math.nan}, "sigma should be finite and 0 or more"),
        ({"clamp": math.nan}, "clamp should be a number"),
        ({"reduction": "max"}, "reduction should be 'none', 'mean' or 'sum', not 'max'"),
    ],
)
def test_wrong_arguments_are_refused_before_any_kernel_runs(change, message, monkeypatch):
    monkeypatch.delattr(loss, "kernels_for")
    arguments = dict(zip(NAMES, problem([(4, 2), (3, 1)]), strict=True))
    with pytest.raises(ValueError, match=re.escape(message)):
        rnnt_loss(**arguments | change)


def test_the_workspace_is_three_or_four_floats_a_cell_and_two_an_utterance():
    assert workspace_size(8, 200, 51, gpu=True) == 8 * (3 * 200 * 51 + 2) * 4
    assert workspace_size(8, 200, 51) == 8 * (4 * 200 * 51 + 2) * 4


@pytest.mark.parametrize("sizes", [(0, 1, 1), (1, -1, 1), (1, 1, 0)])
def test_a_workspace_of_no_size_is_refused(sizes):
    with pytest.raises(ValueError, match="should be 1 or more"):
        workspace_size(*sizes)


def test_the_loss_needs_nothing_of_speechbuild_and_the_package_waits_for_no_torch():
    program = """
import sys, speechbuild_rnnt
assert not {"torch", "numba"} & set(sys.modules)
sys.modules.update(dict.fromkeys(["speechbuild", "pydantic", "torchaudio", "numba_cuda"]))
speechbuild_rnnt.rnnt_loss
import speechbuild_rnnt.kernels.cpu
import speechbuild_rnnt.kernels.gpu
"""
    program = f"import sys; sys.path[:0] = {sys.path!r}{program}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ImportError: the RNN-T loss needs numba-cuda" in result.stderr
