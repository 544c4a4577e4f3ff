"""The benchmarks that need a GPU: pytest -s -m gpu benchmarks"""

import pytest
import torch

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
]


def test_the_rnnt_loss() -> None:
    from benchmarks import rnnt_loss

    assert rnnt_loss.main("cuda") == 0


def test_snac_and_fbank() -> None:
    from benchmarks import gpu_steps

    assert gpu_steps.main() == 0


def test_align_ssl_and_mos() -> None:
    from benchmarks import model_batches

    assert model_batches.main() == 0
