"""The CUDA kernels without a GPU, and what only a GPU can show."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numba import typeof

from speechbuild_rnnt import rnnt_loss, workspace_size
from speechbuild_rnnt.kernels.lattice import Lattice
from tests.common.rnnt_references import by_recursion, costs_and_gradients
from tests.plugins.rnnt_loss.problems import problem

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


def test_the_tests_of_the_loss_pass_in_the_simulator():
    files = [Path(__file__).with_name(name) for name in ("test_loss.py", "test_properties.py")]
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-qx",
            "--tb=short",
            "-pno:cacheprovider",
            "-ksimulator",
            *files,
        ],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) > 20


@pytest.mark.parametrize(
    ("capability", "dtype"),
    [((8, 0), np.float32), ((8, 0), np.float16), ((9, 0), np.uint16)],
)
def test_each_kernel_compiles_without_stray_float64(capability, dtype, monkeypatch):
    from speechbuild_rnnt.kernels import gpu

    # For the functions that a kernel calls, numba asks the device instead of heeding `cc`.
    target = SimpleNamespace(compute_capability=capability)
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: target)

    def array(dtype, dimensions):
        return np.empty((1,) * dimensions, dtype)

    logits, integers = array(dtype, 4), [array(np.int32, each) for each in (2, 2, 1)]
    planes = array(np.float64, 3), array(np.float32, 3)
    lattice = Lattice(logits, *integers, *planes, 0, 0.0, 0.0, True)
    exact = {"ld", "st", "mov", "cvt", "add", "sub", "setp", "selp"}
    for kernel, arguments, allowed in (
        (gpu.denominators, [lattice], set()),
        (gpu.sweep, [lattice, True], exact),
        (gpu.gradient, [lattice, array(np.float32, 1), np.float32(1), logits], exact),
    ):
        ptx, _ = gpu.cuda.compile_ptx(kernel.py_func, tuple(map(typeof, arguments)), cc=capability)
        assert f".target sm_{capability[0]}0" in ptx
        assert "ex2.approx.ftz.f32" in ptx
        assert set(re.findall(r"^\s*([a-z]\w*)\.[\w.]*f64", ptx, re.MULTILINE)) <= allowed


@pytest.mark.gpu
@needs_gpu
def test_the_kernels_run_in_order_on_the_current_stream(monkeypatch):
    logits, *others = problem([(60, 20), (50, 9)], classes=40)
    costs, expected = costs_and_gradients(by_recursion, logits, *others)
    source, late = logits.cuda(), torch.zeros_like(logits, device="cuda").requires_grad_()
    rnnt_loss(late, *others).backward()
    torch.cuda.synchronize()
    from speechbuild_rnnt.kernels import gpu

    def forward(*arguments, launch=gpu.forward):
        # After the last copy from the host, which would wait for the stream.
        torch.cuda._sleep(200_000_000)
        late.data.copy_(source)
        launch(*arguments)

    monkeypatch.setattr(gpu, "forward", forward)
    with torch.cuda.stream(torch.cuda.Stream()):
        loss = rnnt_loss(late, *others, reduction="sum")
        (gradient,) = torch.autograd.grad(loss, late)
        assert loss.item() == pytest.approx(costs.sum().item(), rel=1e-4)
        torch.testing.assert_close(gradient.cpu().double(), expected, rtol=0, atol=1e-4)


@pytest.mark.gpu
@needs_gpu
def test_torch_allocates_the_workspace_and_frees_it_after_the_backward_pass():
    logits, *others = problem([(128, 63)] * 4, classes=16)
    logits = logits.cuda().requires_grad_()
    before = torch.cuda.memory_allocated()
    loss = rnnt_loss(logits, *others)
    workspace = workspace_size(*logits.shape[:3], gpu=True)
    assert torch.cuda.memory_allocated() - before == pytest.approx(workspace, rel=0.02)
    torch.autograd.grad(loss, logits)
    assert torch.cuda.memory_allocated() - before < workspace / 50
