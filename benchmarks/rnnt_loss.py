"""The RNN-T loss beside torchaudio's, forward and backward: time, peak memory and error.

    python -m benchmarks.rnnt_loss [--device cuda]

It needs only torch, torchaudio and numba, and Linux for the CPU's memory. It exits 1 if a figure
misses its target.
"""

import argparse
import ctypes
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torchaudio.functional
from torch import Tensor

from speechbuild_rnnt import rnnt_loss, workspace_size
from tests.common.rnnt_references import by_recursion, costs_and_gradients

Loss = Callable[..., Tensor]

#: Batch, frames, labels and classes.
TRAINING_SHAPES = [(32, 400, 80, 1024), (32, 400, 100, 1024)]
SHAPES = {
    "cpu": [(8, 200, 50, 512), (16, 150, 100, 32)],
    "cuda": [(8, 200, 50, 512), (16, 150, 100, 32), (32, 400, 200, 32), *TRAINING_SHAPES],
}
MIN_RATIO = {"cpu": 10, "cuda": 1}
MIN_TRAINING_RATIO = 1.5
TOLERANCE = 1e-4
# torch rounds a large block up to 2 MiB, and the GPU's workspace has no room to spare for that.
SLACK_BYTES = {"cpu": 0, "cuda": 3 * 2**21}


def step(loss: Loss, logits: Tensor, *others: Tensor) -> Tensor:
    (gradient,) = torch.autograd.grad(loss(logits, *others, blank=0, reduction="sum"), logits)
    if logits.is_cuda:
        torch.cuda.synchronize()
    return gradient


def seconds(losses: list[Loss], arguments: list[Tensor], rounds: int) -> list[float]:
    """Medians, taking turns, after a round to warm up."""
    times: list[list[float]] = [[] for _ in losses]
    for _ in range(1 + rounds):
        for loss, taken in zip(losses, times, strict=True):
            start = time.perf_counter()
            step(loss, *arguments)
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def peak_bytes(loss: Loss, arguments: list[Tensor]) -> int:
    """The logits, and the most that a step holds beside them."""
    if arguments[0].is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step(loss, *arguments)
        return arguments[0].nbytes + torch.cuda.max_memory_allocated() - before
    # Or memory that was freed earlier would be used again, unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS")
    step(loss, *arguments)
    return arguments[0].nbytes + _resident("VmHWM") - before


def _resident(name: str) -> int:
    return 1024 * int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(shape: tuple[int, int, int, int], dtype: torch.dtype, device: str) -> bool:
    batch, frames, labels, classes = shape
    torch.manual_seed(0)
    logits = torch.randn(batch, frames, labels + 1, classes, device=device).to(dtype)
    others = [torch.randint(1, classes, (batch, labels))]
    others += [torch.full((batch,), frames), torch.full((batch,), labels)]
    arguments = [logits.requires_grad_(), *(each.int().to(device) for each in others)]
    losses: list[Loss] = [torchaudio.functional.rnnt_loss, rnnt_loss]
    slow, fast = seconds(losses, arguments, rounds=3 if device == "cpu" else 15)
    peaks = [peak_bytes(loss, arguments) for loss in losses]
    allowed = 2 * logits.nbytes + workspace_size(batch, frames, labels + 1, device == "cuda")
    first = [each[:1].cpu() for each in arguments]
    _, exact = costs_and_gradients(by_recursion, first[0], first[1], first[2], first[3], blank=0)
    errors = [(step(loss, *arguments)[:1].cpu() - exact).abs().max().item() for loss in losses]
    min_ratio = MIN_TRAINING_RATIO if shape in TRAINING_SHAPES else MIN_RATIO[device]
    passed = (
        slow / fast >= min_ratio
        and peaks[1] <= min(allowed, peaks[0]) + SLACK_BYTES[device]
        and errors[1] <= TOLERANCE + torch.finfo(dtype).eps / 2
    )
    print(
        f"{shape!s:<22}{str(dtype)[6:]:<9}{slow * 1e3:>9.2f}{fast * 1e3:>8.2f}{slow / fast:>7.1f}"
        f"{peaks[0] / 1e6:>10,.1f}{peaks[1] / 1e6:>10,.1f}{allowed / 1e6:>10,.1f}"
        f"{errors[0]:>9.1e}{errors[1]:>9.1e}{'' if passed else '  FAILED'}",
        flush=True,
    )
    return passed


def main(device: str) -> int:
    where = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"{where}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    print(f"{'':<31}{'milliseconds':^24}{'peak MB':^30}{'gradient error':^18}")
    columns = "     peer    ours  ratio      peer      ours   allowed     peer     ours"
    print(f"{'(B, T, U, V)':<31}{columns}")
    # torchaudio takes no bfloat16.
    dtypes = [torch.float32, torch.float16] if device == "cuda" else [torch.float32]
    results = [measure(shape, dtype, device) for dtype in dtypes for shape in SHAPES[device]]
    return 0 if all(results) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=SHAPES, default="cpu")
    sys.exit(main(parser.parse_args().device))
