"""Two workers against one, on the steps after the cut of a single MP3.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.long_recording

Each build finds only the cut in its cache. It exits 1 if a figure misses its target.
"""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.processes import Measured, Report, speechbuild
from benchmarks.scale import SECONDS_TO_SETTLE
from benchmarks.segments import RATE, an_hour_of_speech
from tests.common.encoding import encode

#: The minutes of audio, and the steps after the cut.
CASES: list[tuple[int, list[object]]] = [
    (8, ["resample", "quality", "mos", "features"]),
    (60, ["resample", "trim", "quality", "features"]),
]


def speech(minutes: int) -> Iterator[NDArray[np.float32]]:
    left = minutes * 60 * RATE
    for samples in an_hour_of_speech():
        if left <= 0:
            return
        yield samples[:left]
        left -= len(samples)


def build(recording: Path, cache: str, steps: list[object], *options: str) -> Measured:
    work = recording.parent
    (work / "manifest.jsonl").write_text(json.dumps({"audio_filepath": recording.name}))
    recipe = {
        "name": f"from-{cache}",
        "cache": cache,
        "sources": [{"manifest": {"path": "manifest.jsonl"}}],
        "steps": ["split", *steps],
        "report": False,
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    return speechbuild("build", work / "recipe.yaml", *options)


def seconds_in_steps(profile: dict[str, Any]) -> float:
    """Return the time on the clock in the steps, with their cache and with idle workers."""
    overhead = profile["overhead"]
    return float(
        sum(profile["steps"].values()) + overhead["cache"] + overhead["Luigi and idle workers"]
    )


def compare(report: Report, recording: Path, steps: list[object]) -> None:
    # A short trial with other settings caches the cut, and compiles the kernels.
    few = {"filter": {"max_duration": 5}}
    build(recording, "cut", [{"resample": {"sample_rate": 16000}}, few, "features"])
    in_steps, whole, shards = [], [], []
    for workers in (1, 2):
        cache = f"workers-{workers}"
        shutil.copytree(recording.with_name("cut"), recording.with_name(cache))
        measured = build(recording, cache, steps, f"--workers={workers}", "--profile")
        summary = measured.summary
        if summary["steps"]["split"]["computed"] or summary["steps"]["resample"]["reused"]:
            raise SystemExit(f"expected only the cut in the cache, but got {summary['steps']}")
        description = json.loads(Path(summary["output"], "dataset.json").read_text())
        in_steps.append(seconds_in_steps(summary["profile"]))
        whole.append(measured.seconds)
        shards.append([shard["sha256"] for shard in description["shards"]])
    if shards[0] != shards[1]:
        raise SystemExit("the shards depend on the number of workers")
    print(f"{summary['kept']} clips through {', '.join(map(str, steps))}: one worker / two")
    for name, (one, two), least in (("the steps", in_steps, 1.7), ("the command", whole, 0)):
        report.at_least(f"  {name}", one / two, least, f"{one:.1f} / {two:.1f} s")


def main() -> int:
    report = Report()
    for minutes, steps in CASES:
        with TemporaryDirectory() as folder:
            recording = encode(Path(folder, "long.mp3"), "libmp3lame", speech(minutes), RATE)
            time.sleep(SECONDS_TO_SETTLE)
            compare(report, recording, steps)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
