"""The `snac` and `fbank` steps on a GPU, beside their references on the same GPU.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.gpu.steps [--device cpu]

Each side takes samples in host memory to results in host memory, without TF32. The references take
one clip at a time, since padding changes their results. It exits 1 if a result disagrees with its
reference on the CPU. With `--device cpu`, two short clips take the path that a GPU takes.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import torchaudio.compliance.kaldi
from numpy.typing import NDArray

from benchmarks.corpora import speech_files
from speechbuild import Audio
from speechbuild_kaldi.step import Fbank
from speechbuild_snac.loading import load_model
from speechbuild_snac.step import Snac
from tests.common import references
from tests.common.parity import MIN_AGREEMENT, TOLERANCES
from tests.common.seeded_snac import save_seeded_model

Encode = Callable[[list[Audio]], list[NDArray[Any]]]

#: Rounds to warm up, and rounds that count.
_ROUNDS = {"cuda:0": (2, 5), "cpu:0": (0, 1)}
_PADDED_SECONDS = 240


def batches_of(clips: list[Audio]) -> list[list[Audio]]:
    """As a build forms them, from clips that are longest first."""
    batches: list[list[Audio]] = []
    for clip in clips:
        if not batches or (len(batches[-1]) + 1) * batches[-1][0].duration > _PADDED_SECONDS:
            batches.append([])
        batches[-1].append(clip)
    return batches


def race(
    name: str, peer: Encode, ours: Encode, clips: list[Audio], device: str
) -> list[NDArray[Any]]:
    """Print both speeds, and give our results."""
    batches = batches_of(clips)
    times: dict[Encode, list[float]] = {peer: [], ours: []}
    warm_up, rounds = _ROUNDS[device]
    for _ in range(warm_up + rounds):
        for encode, taken in times.items():
            start = time.perf_counter()
            results = [result for batch in batches for result in encode(batch)]
            taken.append(time.perf_counter() - start)
    seconds = sum(clip.duration for clip in clips)
    slow, fast = (seconds / statistics.median(taken[warm_up:]) for taken in times.values())
    print(f"{name:<28}{slow:>9,.0f}{fast:>9,.0f}{fast / slow:>7.1f}", end="  ")
    return results


def snac(folder: Path, audio: list[Audio], device: str) -> bool:
    model, on_gpu, step = load_model(folder), load_model(folder).to(device), Snac(model=folder)
    step.setup(device)

    @torch.inference_mode()
    def peer(clips: list[Audio]) -> list[NDArray[Any]]:
        waves = (torch.from_numpy(clip.samples).to(device)[None, None] for clip in clips)
        return [torch.cat(on_gpu.encode(wave), dim=1).cpu().numpy() for wave in waves]

    def ours(clips: list[Audio]) -> list[NDArray[Any]]:
        return [result["snac"] for result in step.process_batch(clips)]

    clips = [clip.resampled(model.sampling_rate) for clip in audio]
    actual = np.concatenate(race(f"SNAC {folder.name} / SNAC.encode", peer, ours, clips, device))
    expected = [references.snac_frames(references.snac_codes(model, c.samples)) for c in clips]
    same = actual == np.concatenate(expected)
    print(f"the same at {same.sum():,} of {same.size:,} codes", flush=True)
    return bool(same.mean() >= MIN_AGREEMENT)


def fbank(audio: list[Audio], device: str) -> bool:
    step = Fbank.model_validate({})
    step.setup(device)

    def peer(clips: list[Audio]) -> list[NDArray[Any]]:
        waves = (torch.from_numpy(clip.samples).to(device)[None] * 32768 for clip in clips)
        extract = torchaudio.compliance.kaldi.fbank
        return [extract(wave, num_mel_bins=80, snip_edges=False).cpu().numpy() for wave in waves]

    def ours(clips: list[Audio]) -> list[NDArray[Any]]:
        results: list[Any] = step.process_batch(clips, [0] * len(clips))
        return [result["fbank"] for result in results]

    clips = [clip.resampled(step.sample_rate) for clip in audio]
    actual = np.concatenate(race("fbank / torchaudio", peer, ours, clips, device))
    expected = np.concatenate([references.fbank(clip.samples) for clip in clips])
    error = np.abs(actual - expected)[references.above_noise_floor(expected)].max()
    print(f"largest error {error:.2g} above the noise floor", flush=True)
    return bool(error <= TOLERANCES["fbank"])


def main(device: str) -> int:
    on_gpu = device == "cuda:0"
    if on_gpu and not torch.cuda.is_available():
        raise SystemExit("there is no CUDA device")
    torch.backends.cudnn.allow_tf32 = False
    files = speech_files()
    audio = [Audio(*soundfile.read(file, dtype="float32")) for file in files]
    audio.sort(key=lambda clip: -clip.duration)
    if not on_gpu:
        audio = audio[-2:]
    seconds = sum(clip.duration for clip in audio)
    print(f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}")
    print(f"{len(audio)} clips, {seconds:.0f} s. Speeds are multiples of real time.")
    print(f"{'':<28}{'peer':>9}{'ours':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as work:
        results = [
            snac(save_seeded_model(Path(work, size), size, files[1]), audio, device)
            for size in ("24khz", "32khz")
        ]
    return 0 if all([*results, fbank(audio, device)]) else 1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    sys.exit(main(f"{parser.parse_args().device}:0"))
