import os
import sys

import numpy as np
import pytest

# numba chooses between the simulator and the real thing once, so test_gpu_kernels starts a process.
SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def shared_array(memory, shape, dtype):
    """With the simulator's own, two threads that ask at once can each get another array."""
    return memory._allocations.setdefault(sys._getframe(1).f_lineno, np.full(shape, np.nan, dtype))


@pytest.fixture(
    scope="module",
    params=["simulator"] if SIMULATED else ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)],
)
def backend(request):
    """The device to put tensors on. In the simulator, the CUDA kernels take those on the CPU."""
    import torch

    from speechbuild_rnnt import loss

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    if request.param != "simulator":
        yield request.param
        return
    from speechbuild_rnnt.kernels import gpu

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loss, "kernels_for", lambda device: gpu)
        # Each is a Python thread. So few also make small problems take every loop more than once.
        patch.setattr(gpu, "THREADS", 8)
        patch.setattr(gpu, "_MAX_LANES", 4)
        patch.setattr(gpu, "_LOADS", 2)
        patch.setattr(gpu, "_MAX_SWEEP_THREADS", 2)
        patch.setattr("numba.cuda.simulator.kernelapi.FakeCUDAShared.array", shared_array)
        sys.setswitchinterval(1e-5)
        yield "cpu"
