"""pYIN and the SNAC encoder beside their peers: one thread each, in turns on the same clips.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.kernels [--avx2] [pyin 24khz 32khz]

It exits 1 if a result disagrees with its reference, or if a ratio is under its target.
"""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import NDArray

from benchmarks.corpora import speech_files
from benchmarks.environments import AVX2_ONLY, KEEP_MEMORY, librosa_1_python, with_threads
from benchmarks.peers.kernel_server import PYIN_RATE
from benchmarks.peers.snacs import export_onnx
from benchmarks.processes import Report
from speechbuild import Audio
from speechbuild_snac.models import read_config
from tests.common.parity import MIN_AGREEMENT
from tests.common.seeded_snac import save_seeded_model

#: Against the reference, with AVX-512.
TARGETS = {"pyin": 300, "24khz": 8, "32khz": 7}


class Engine(NamedTuple):
    label: str
    #: As `kernel_server` knows it.
    name: str
    python: str = sys.executable
    keeps_memory: bool = True


def engines_for(kernel: str, avx2: bool) -> list[Engine]:
    """Return ours, then the reference, and the others. ONNX Runtime cannot be kept to AVX2."""
    ours = Engine("speechbuild", "speechbuild")
    if kernel == "pyin":
        newer = Engine("librosa 1.x", "librosa", librosa_1_python())
        return [ours, Engine("librosa 0.11", "librosa"), newer]
    reference = Engine("SNAC.encode", "eager")
    if avx2:
        return [ours, reference]
    return [
        ours,
        reference,
        Engine("SNAC.encode, malloc's defaults", "eager", keeps_memory=False),
        Engine("torch.compile", "compiled"),
        Engine("ONNX Runtime", "onnx"),
    ]


def take_turns(
    engines: list[Engine], clips: Path, model: Path | None, rounds: int
) -> list[tuple[float, NDArray[Any]]]:
    """Return each engine's median seconds, and its results."""
    results = [clips.with_name(f"results-{number}.npy") for number in range(len(engines))]
    times: list[list[float]] = [[] for _ in engines]
    with ExitStack() as stack:
        servers = []
        for engine, file in zip(engines, results, strict=True):
            servers.append(stack.enter_context(_start_server(engine, clips, file, model)))
            _read_line(servers[-1])
        for _ in range(rounds):
            for server, own in zip(servers, times, strict=True):
                print(file=server.stdin, flush=True)
                own.append(float(_read_line(server)))
    return [(median(own), np.load(file)) for own, file in zip(times, results, strict=True)]


def _start_server(
    engine: Engine, clips: Path, results: Path, model: Path | None
) -> subprocess.Popen[str]:
    command = [engine.python, "-Wignore", "-m", "benchmarks.peers.kernel_server", engine.name]
    command += [str(each) for each in (clips, results, model) if each]
    environment = os.environ | with_threads(1)
    if engine.keeps_memory:
        environment |= KEEP_MEMORY
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)


def _read_line(server: subprocess.Popen[str]) -> str:
    assert server.stdout
    line: str = server.stdout.readline()
    if not line:
        raise SystemExit(f"{server.args!r} failed")
    return line


def compare(kernel: str, audio: list[Audio], work: Path, rounds: int, avx2: bool) -> int:
    """Print one kernel's contest, and return its exit status."""
    model, rate = None, PYIN_RATE
    if kernel != "pyin":
        model = save_seeded_model(work / kernel, kernel, speech_files()[0])
        rate = read_config(model)["sampling_rate"]
        export_onnx(model)
    np.savez(work / "clips.npz", *(clip.resampled(rate).samples for clip in audio))
    engines, seconds = engines_for(kernel, avx2), sum(clip.duration for clip in audio)
    outcomes = take_turns(engines, work / "clips.npz", model, rounds)
    (own_time, ours), (reference_time, expected) = outcomes[:2]
    print(f"\n{kernel:<32}{'speed':>8}{'ratio':>8}  as the reference's, of {len(expected):,}")
    for engine, (time, results) in zip(engines, outcomes, strict=True):
        same = np.isclose(results, expected, rtol=1e-9).sum()
        print(f"{engine.label:<32}{seconds / time:>8.2f}{time / own_time:>8.1f}  {same:,}")
    report, agreement = Report(), float(np.isclose(ours, expected, rtol=1e-9).mean())
    report.at_least("agreement with the reference", agreement, MIN_AGREEMENT, "")
    if not avx2:
        report.at_least("the reference / ours", reference_time / own_time, TARGETS[kernel], "")
    return report.exit_status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", default=list(TARGETS))
    parser.add_argument("--clips", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="Keep every engine to AVX2.")
    arguments = parser.parse_args()
    if not set(arguments.kernels) <= TARGETS.keys():
        parser.error(f"the kernels are {', '.join(TARGETS)}")
    if arguments.avx2:
        os.environ |= AVX2_ONLY
    files = speech_files()[: arguments.clips]
    audio = [Audio(*soundfile.read(file, dtype="float32")) for file in files]
    print(f"{len(audio)} clips, {sum(clip.duration for clip in audio):.0f} s: {files[0].parent}")
    print("Speeds are multiples of real time.")
    with TemporaryDirectory() as work:
        return max(
            compare(kernel, audio, Path(work), arguments.rounds, arguments.avx2)
            for kernel in arguments.kernels
        )


if __name__ == "__main__":
    sys.exit(main())
