"""Counts cores and GPUs, and looks after a GPU's memory, without the slow import of torch."""

import gc
import importlib.util
import math
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from speechbuild.errors import RecipeError

# In a child, because a process that has initialised CUDA can no longer fork, as Luigi may.
_COUNT = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(0)
if driver.cuInit(0) == 0:
    driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""


def check_device(device: str) -> None:
    if device not in ("auto", "cpu", "cuda"):
        raise RecipeError(f"the device should be auto, cpu or cuda, not {device!r}")


def choose_gpus(device: str, is_wanted: bool, count_present: Callable[[], int]) -> int:
    """Return how many GPUs to use, given `--device` and whether any plugin would use one."""
    check_device(device)
    if device == "cpu" or (device == "auto" and not is_wanted):
        return 0
    count = count_present()
    if device == "cuda" and not count:
        raise RecipeError("--device cuda: no CUDA device was found, or torch is built without CUDA")
    return count if is_wanted else 0


def count_gpus() -> int:
    """Return the number of this machine's GPUs, or 0 if torch is built without CUDA."""
    torch = importlib.util.find_spec("torch")
    if not (torch and torch.origin and any(Path(torch.origin).parent.glob("lib/*torch_cuda*"))):
        return 0
    probe = subprocess.run([sys.executable, "-IS", "-c", _COUNT], capture_output=True, check=False)
    return int(probe.stdout) if probe.returncode == 0 else 0


def usable_gpu_memory(device: str) -> int | None:
    """Return the bytes that this process can still have on a GPU, or None if it uses no torch."""
    torch = sys.modules.get("torch")
    if not (torch and torch.cuda.is_available()):
        return None
    free, _ = torch.cuda.mem_get_info(device)
    # To the driver, the blocks that torch keeps for later are in use.
    return int(free + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device))


def release_gpu_memory() -> None:
    """Hand back to the driver what no model holds any more, so that any library can have it."""
    gc.collect()
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def choose_workers(asked: int | None) -> int:
    """Return the number of workers that was asked for, or else one for each usable core."""
    if asked is not None and asked < 1:
        raise RecipeError(f"workers should be 1 or more, not {asked}")
    return asked or _count_cores()


def _count_cores() -> int:
    """Return the cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):
        return cores
    return min(cores, math.ceil(quota / period))
