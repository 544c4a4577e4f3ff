import os
import sys
import threading

import numpy as np
import pytest

# numba chooses between the simulator and the real thing once, so test_gpu_kernels starts a process.
SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def shared_array(memory, shape, dtype):
    """With the simulator's own, two threads that ask at once can each get another array."""
    return memory._allocations.setdefault(sys._getframe(1).f_lineno, np.full(shape, np.nan, dtype))


def run_block(block, grid_point, *arguments):
    """Run a block's threads, which meet at a barrier. The simulator's own way is to poll them."""
    from numba.cuda.simulator.kernel import BlockThread

    places = list(np.ndindex(*block._block_dim))
    barrier = threading.Barrier(len(places), timeout=60)

    def run():
        try:
            block._f(*arguments)
        except Exception:
            barrier.abort()
            raise

    threads = [BlockThread(run, block, grid_point, place, block._debug) for place in places]
    for thread in threads:
        thread.syncthreads = barrier.wait
        thread.start()
    for thread in threads:
        thread.join()
    errors = [thread.exception[0] for thread in threads if thread.exception]
    if errors:
        raise ExceptionGroup("threads of a kernel failed", errors)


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
        patch.setattr("numba.cuda.simulator.kernel.BlockManager.run", run_block)
        sys.setswitchinterval(1e-5)
        yield "cpu"
