"""A build of the whole chain with the `rnnt` check, and the share of it for which the GPU is busy.

    python -m benchmarks.gpu.build [--device cpu] [--hours 4]

The corpus is the demo's clips, joined in pairs and with noise that makes each pair differ. SNAC has
seeded weights. A small build first compiles the kernels, and the timed one has an empty cache. It
exits 1 if the check ran on another device, or if the GPU was busy for under 80% of the time.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import yaml

from benchmarks.gpu.checkout import ROOT
from benchmarks.processes import Measured, Report, speechbuild
from tests.common.seeded_snac import save_seeded_model

_DEMO = ROOT / "recipes/demo"
_HOURS = {"cuda": 4, "cpu": 0.01}
_WARM_UP_HOURS = 0.005
_MIN_BUSY_PERCENT = 80


def write_corpus(folder: Path, hours: float) -> None:
    """Write clips and their manifest."""
    rows = list(map(json.loads, (_DEMO / "manifest.jsonl").read_text().splitlines()))
    clips = [soundfile.read(_DEMO / row["audio_filepath"], dtype="float32") for row in rows]
    random, seconds, lines = np.random.default_rng(0), 0.0, list[str]()
    while seconds < hours * 3600:
        first = random.integers(len(clips))
        rate = clips[first][1]
        second = random.choice([each for each, clip in enumerate(clips) if clip[1] == rate])
        samples = np.concatenate([clips[first][0], clips[second][0]])
        samples += 1e-3 * random.random(len(samples), np.float32)
        name = f"{len(lines)}.wav"
        soundfile.write(folder / name, 0.9 * samples, rate, "PCM_16")
        text = f"{rows[first]['text']} {rows[second]['text']}"
        lines.append(json.dumps({"audio_filepath": name, "text": text}) + "\n")
        seconds += len(samples) / rate
    (folder / "manifest.jsonl").write_text("".join(lines))


def write_project(folder: Path, hours: float, snac: Path) -> Path:
    """Write a corpus, and return a recipe for it with the demo's steps and check."""
    folder.mkdir()
    write_corpus(folder, hours)
    demo = yaml.safe_load(_DEMO.with_suffix(".yaml").read_text())
    for step in demo["steps"]:
        if "snac" in step:
            step["snac"] = {"model": str(snac)}
    recipe = {
        "name": "gpu",
        "output": "output",
        "cache": "cache",
        "sources": [{"manifest": {"path": "manifest.jsonl"}}],
        "steps": demo["steps"],
        "validate": demo["validate"],
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return folder / "recipe.yaml"


@contextmanager
def sampling_utilization() -> Iterator[list[float]]:
    """Yield a list that, after the block, has nvidia-smi's readings of the GPUs' busy percent."""
    readings: list[float] = []
    if not shutil.which("nvidia-smi"):
        yield readings
        return
    command = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        command.append(f"--id={os.environ['CUDA_VISIBLE_DEVICES']}")
    with tempfile.TemporaryFile("w+") as output:
        with subprocess.Popen([*command, "--loop-ms=100"], stdout=output) as sampler:
            try:
                yield readings
            finally:
                sampler.terminate()
        output.seek(0)
        readings += [float(line) for line in output if line.strip().isdigit()]


def build(recipe: Path, device: str) -> Measured:
    """Build a recipe, print its summary, and exit unless the check ran on the device."""
    measured = speechbuild("build", recipe, "--device", device, "--profile")
    print(json.dumps(measured.summary))
    print("rnnt:", measured.summary["checks"]["rnnt"])
    if f"({device}" not in measured.summary["checks"]["rnnt"]:
        raise SystemExit(f"the rnnt check did not run on {device}")
    return measured


def main(device: str, hours: float) -> int:
    with tempfile.TemporaryDirectory() as work:
        speech = sorted(_DEMO.glob("audio/*.flac"))[1]
        snac = save_seeded_model(Path(work, "snac"), "24khz", speech)
        build(write_project(Path(work, "small"), _WARM_UP_HOURS, snac), device)
        if not hours:
            return 0
        recipe = write_project(Path(work, "timed"), hours, snac)
        with sampling_utilization() as readings:
            seconds = build(recipe, device).seconds
    speed = f"{hours:g} hours in {seconds:.1f} s, {hours * 3600 / seconds:,.0f} times real time"
    if not readings:
        print(f"{speed}. The busy share is not known: there is no reading from nvidia-smi.")
        return 0 if device == "cpu" else 1
    print("Busy percent, every 0.1 s:", *map(round, readings))
    report = Report()
    target = _MIN_BUSY_PERCENT if device == "cuda" else 0
    report.at_least("The GPU is busy, in % of the build", statistics.mean(readings), target, speed)
    return report.exit_status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=_HOURS, default="cuda")
    parser.add_argument("--hours", type=float, help="0 stops after the small build")
    arguments = parser.parse_args()
    hours = _HOURS[arguments.device] if arguments.hours is None else arguments.hours
    sys.exit(main(arguments.device, hours))
