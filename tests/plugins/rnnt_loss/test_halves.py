import numba
import numpy as np
import pytest
import torch

from speechbuild_rnnt.kernels.halves import store, widen

FORMATS = [(torch.float16, torch.int16), (torch.bfloat16, torch.uint16)]


@numba.njit
def copy(source, target):
    for at in range(len(source)):
        store(target, at, widen(source[at]))


def every_value(dtype):
    return torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)


@pytest.mark.parametrize(("dtype", "bits"), FORMATS)
def test_every_half_widens_as_in_torch(dtype, bits):
    halves, floats = every_value(dtype), np.empty(2**16, np.float32)
    copy(halves.view(bits).numpy(), floats)
    np.testing.assert_array_equal(floats, halves.float().numpy())


@pytest.mark.parametrize(("dtype", "bits"), FORMATS)
def test_floats_at_and_beside_every_tie_round_as_in_torch(dtype, bits):
    exact = every_value(dtype).double()
    ties = ((exact[1:] + exact[:-1]) / 2).float()
    beside = [ties.nextafter(torch.tensor(way)) for way in (-torch.inf, torch.inf)]
    edges = torch.tensor([65519.99, 65520, 1e9, 3.4e38, 1e-30])
    floats = torch.cat([exact.float(), ties, *beside, edges, -edges])
    halves = torch.empty(len(floats), dtype=dtype)
    copy(floats.numpy(), halves.view(bits).numpy())
    np.testing.assert_array_equal(halves.float(), floats.to(dtype).float())
