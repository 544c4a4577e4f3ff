"""Runs one engine's pYIN or SNAC encoder on some clips, once for each line of its input.

    python -m benchmarks.peers.kernel_server ENGINE CLIPS.npz RESULTS.npy [SNAC_FOLDER]

It prints a line once it is warm, and then the seconds of each round. Each engine has a process of
its own, since they differ in their Python, their allocators and their threads.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Kernel = Callable[[NDArray[np.float32]], NDArray[Any]]

PYIN_RATE = 22050


def load_pyin(engine: str) -> Kernel:
    if engine == "speechbuild":
        from speechbuild_features.pitch_grid import PitchGrid
        from speechbuild_features.pyin import pyin

        return lambda clip: pyin(clip, PitchGrid(PYIN_RATE, 1024, 256))[0]
    from benchmarks.peers.clip_work import default_pyin

    return lambda clip: default_pyin(clip)[0]


def load_snac(engine: str, folder: Path) -> Kernel:
    if engine == "speechbuild":
        from speechbuild_snac.cpu_encoder import CpuEncoder
        from speechbuild_snac.loading import load_model

        ours = CpuEncoder(load_model(folder))
        return lambda clip: np.concatenate(ours.encode([clip])[0])
    from benchmarks.peers.snacs import load_encoder

    encode = load_encoder(engine, folder)
    return lambda clip: np.concatenate(encode(clip))


def main(engine: str, clips_file: str, results_file: str, model: str | None = None) -> None:
    kernel = load_snac(engine, Path(model)) if model else load_pyin(engine)
    clips = list(np.load(clips_file).values())
    # Compilation and TorchScript's profiling runs are not what is being compared.
    for length in (30000, 50000, 70000):
        kernel(clips[0][:length])
    print("warm", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        results = [kernel(clip) for clip in clips]
        seconds = time.perf_counter() - start
        np.save(results_file, np.concatenate(results))
        print(seconds, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
