"""Time and memory from 10,000 to 100,000 utterances, and the planning of 1,000,000.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.scale

It needs Linux and 12 GB of temporary space, and exits 1 if a figure is over its target.
"""

import argparse
import json
import shutil
import sys
import time
import wave
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from benchmarks.processes import Report, digits_folder, expect_work, files_in, python, speechbuild

SMALL, LARGE, HUGE = 10_000, 100_000, 1_000_000
RATE = 8000
STEPS = [{"resample": {"sample_rate": 16000}}, "trim", "text", "fbank"]
BARE_LOOP = """
import json, os, sys, time
start, folder = time.perf_counter(), os.path.dirname(sys.argv[1])
for line in open(sys.argv[1]):
    os.stat(os.path.join(folder, json.loads(line)["audio_filepath"]))
print(time.perf_counter() - start)
"""
# A file counts by its stamp only once it is this old.
SECONDS_TO_SETTLE = 2


def write_clips(work: Path, numbers: range, samples: int | None = None) -> Iterator[str]:
    """The digits at other gains and offsets, so that no two are equal. Gives a row for each."""
    digits = digits_folder()
    rows = list(map(json.loads, (digits / "manifest.jsonl").read_text().splitlines()))
    clips = [soundfile.read(digits / row["audio_filepath"], dtype="int16")[0] for row in rows]
    for number, (row, clip) in zip(numbers, cycle(zip(rows, clips, strict=True))):
        turn = number // len(rows)
        name = f"audio/{number // 1000:04d}/{number:07d}.wav"
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        with wave.open(str(work / name), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((clip[turn:][:samples] * (1 - turn / 500)).astype(np.int16).tobytes())
        # As long as a sentence of LJ Speech, and different for each clip.
        text = f"{row['text']}, says clip {number}. ".ljust(100, "-")
        yield json.dumps(row | {"audio_filepath": name, "text": text}) + "\n"


def write_recipe(work: Path, name: str, rows: list[str]) -> Path:
    (work / f"{name}.jsonl").write_text("".join(rows))
    recipe = {
        "name": "corpus",
        "output": f"{name}/dataset",
        "cache": f"{name}/cache",
        "sources": [{"manifest": {"path": f"{name}.jsonl"}}],
        "steps": STEPS,
        "validate": ["rnnt"],
    }
    (work / f"{name}.yaml").write_text(json.dumps(recipe))
    return work / f"{name}.yaml"


def cold_builds(work: Path, rows: list[str], report: Report, *options: str) -> None:
    builds = []
    for name, count in (("small", SMALL), ("large", LARGE)):
        shutil.rmtree(work / name, ignore_errors=True)
        recipe = write_recipe(work, name, rows[:count])
        builds.append(speechbuild("build", recipe, *options, memory=True))
    small, large = builds
    print(", ".join([*large.summary["steps"], *large.summary["checks"]]))
    times = f"{large.seconds:.0f} / {small.seconds:.1f} s"
    report.at_most("cold build, 100,000 / 10,000", large.seconds / small.seconds, 11, times)
    for name in ("parent", "worker"):
        before, after = getattr(small, name), getattr(large, name)
        detail = f"{before:.0f} to {after:.0f} MB"
        report.at_most(f"growth of the {name}'s peak memory, MB", after - before, 150, detail)
    count = len(files_in(work / "large/cache"))
    report.at_most("files in the cache / utterances", count / LARGE, 0.02, f"{count:,} files")


def idle_builds(work: Path, rounds: int, report: Report) -> None:
    """Start-up is the time of the same build on one row."""
    loops = []
    starts: list[float] = []
    builds: list[float] = []
    for _ in range(rounds):
        loops.append(float(python("-c", BARE_LOOP, work / "large.jsonl").output))
        for name, times in (("one", starts), ("large", builds)):
            expect_work(measured := speechbuild("build", work / f"{name}.yaml"))
            times.append(measured.seconds)
    loop, start, build = map(median, (loops, starts, builds))
    detail = f"({build:.2f} - {start:.2f}) / {loop:.2f} s"
    report.at_most("nothing to do, less start-up / bare loop", (build - start) / loop, 3, detail)


def huge_plan(work: Path, rows: list[str], report: Report) -> None:
    """Over an earlier build, so that every file is hashed, and the rows are compared."""
    rows = rows + list(write_clips(work, range(len(rows), HUGE), samples=1000))
    time.sleep(SECONDS_TO_SETTLE)
    plan = speechbuild("plan", write_recipe(work, "large", rows), memory=True)
    if plan.summary["steps"]["resample"]["at_least"] != HUGE - LARGE:
        raise SystemExit(f"the plan is wrong: {plan.summary}")
    report.at_most("plan of 1,000,000 rows, MB", plan.parent, 1500, f"{plan.seconds:.0f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    report = Report()
    with TemporaryDirectory() as folder:
        work = Path(folder)
        rows = list(write_clips(work, range(LARGE)))
        time.sleep(SECONDS_TO_SETTLE)
        # This also compiles the kernels, which the cold builds should not pay for.
        speechbuild("build", write_recipe(work, "one", rows[:1]))
        # Without torch first, whose import would hide a worker's growth and flatter the ratio.
        cold_builds(work, rows, report, f"--set=steps={json.dumps(STEPS[:3])}", "--set=validate=[]")
        cold_builds(work, rows, report)
        idle_builds(work, arguments.rounds, report)
        huge_plan(work, rows, report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
