"""pYIN and the SNAC encoder beside their references: one thread each, on the same clips.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.kernels

It exits 1 if a result disagrees with its reference, or if a ratio is under its target.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (loaded now, so that its BLAS is limited too)
import soundfile
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from speechbuild import Audio
from speechbuild_features.pitch_grid import PitchGrid
from speechbuild_features.pyin import pyin
from speechbuild_snac.cpu_encoder import CpuEncoder
from speechbuild_snac.loading import seeded_model
from speechbuild_snac.models import ARCHITECTURES
from tests.common import references

Samples = NDArray[np.float32]
Kernel = Callable[[Samples], NDArray[Any]]

MIN_AGREEMENT = 0.999


@dataclass
class Contest:
    name: str
    sample_rate: int
    peer: Kernel
    ours: Kernel
    target: float


def pyin_contest() -> Contest:
    grid = PitchGrid(22050, 1024, 256)
    return Contest(
        f"pYIN / librosa {version('librosa')}",
        grid.sample_rate,
        lambda clip: references.pyin(clip, grid.sample_rate)[0],
        lambda clip: pyin(clip, grid)[0],
        target=300,
    )


def snac_contest(size: str, calibration: Audio) -> Contest:
    config = ARCHITECTURES[f"hubertsiuzdak/snac_{size}"]
    rate = config["sampling_rate"]
    model = seeded_model(config, calibration.resampled(rate).samples)
    encoder = CpuEncoder(model)

    return Contest(
        f"SNAC {size} / SNAC.encode",
        rate,
        lambda clip: np.concatenate(references.snac_codes(model, clip)),
        lambda clip: np.concatenate(encoder.encode([clip])[0]),
        target=6,
    )


def timed(kernel: Kernel, clips: list[Samples]) -> tuple[float, NDArray[Any]]:
    start = time.perf_counter()
    results = [kernel(clip) for clip in clips]
    return time.perf_counter() - start, np.concatenate(results)


def run(contest: Contest, audio: list[Audio], rounds: int) -> bool:
    clips = [clip.resampled(contest.sample_rate).samples for clip in audio]
    seconds = sum(clip.duration for clip in audio)
    # Compilation and TorchScript's profiling runs are not what is being compared.
    for kernel in (contest.peer, contest.ours) * 3:
        kernel(clips[0][: contest.sample_rate])
    peer_times, our_times = [], []
    for _ in range(rounds):
        peer_time, expected = timed(contest.peer, clips)
        our_time, actual = timed(contest.ours, clips)
        peer_times.append(peer_time)
        our_times.append(our_time)
    peer, ours = statistics.median(peer_times), statistics.median(our_times)
    same = int(np.isclose(actual, expected, rtol=1e-9).sum())
    passed = same >= MIN_AGREEMENT * len(expected) and peer / ours >= contest.target
    print(
        f"{contest.name:<28}{seconds / peer:>8.2f}{seconds / ours:>8.1f}{peer / ours:>8.1f}"
        f"{contest.target:>8g}  {same:,} of {len(expected):,}{'' if passed else '  FAILED'}",
        flush=True,
    )
    return passed


def speech_files() -> list[Path]:
    """LJ Speech, or else the demo's clips."""
    if not (corpora := os.environ.get("SPEECHBUILD_CORPORA")):
        return sorted(Path(__file__).parent.parent.glob("recipes/demo/audio/*.flac"))
    if not (files := sorted(Path(corpora, "ljspeech", "wavs").glob("*.wav"))):
        raise SystemExit(f"{corpora} has no ljspeech/wavs/*.wav")
    return files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    files = speech_files()
    audio = [Audio(*soundfile.read(file, dtype="float32")) for file in files[: arguments.clips]]
    print(
        f"{len(audio)} clips, {sum(clip.duration for clip in audio):.0f} s, from {files[0].parent}"
    )
    print("Speeds are multiples of real time.")
    print(f"{'':<28}{'peer':>8}{'ours':>8}{'ratio':>8}{'target':>8}  same results")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        contests = [
            pyin_contest(),
            snac_contest("24khz", audio[0]),
            snac_contest("32khz", audio[0]),
        ]
        results = [run(contest, audio, arguments.rounds) for contest in contests]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
