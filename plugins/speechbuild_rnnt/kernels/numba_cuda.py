"""Imports numba-cuda, or says how to get it."""

import importlib
import importlib.util
from typing import Any

import numpy as np
from numba import config

# Not `require_extra`: the loss imports nothing of speechbuild, and the fix depends on torch's CUDA.
if importlib.util.find_spec("numba_cuda") is None:
    raise ImportError(
        "the RNN-T loss needs numba-cuda for tensors on a GPU. In your clone of speechbuild, run: "
        "pip install '.[cuda]'. Beside a torch for CUDA 12, run: pip install 'numba-cuda[cu12]'"
    )

cuda: Any = importlib.import_module("numba.cuda")

# numba-cuda 0.30 looks this name up when it first compiles, and NumPy 2.5 has dropped it.
if not hasattr(np, "row_stack") and not vars(config)["ENABLE_CUDASIM"]:
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        importlib.import_module("numba.cuda.descriptor").cuda_target.typing_context.refresh()
    finally:
        del vars(np)["row_stack"]
