"""Two workers against one, on the steps after the cut of a single one-hour recording.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.long_recording

Each build is a whole process, and finds only the cut in its cache. It exits 1 if a figure misses
its target.
"""

import json
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import Measured, Report, speechbuild
from benchmarks.scale import SECONDS_TO_SETTLE
from benchmarks.segments import RATE, an_hour_of_speech
from tests.common.encoding import encode

CODECS = {"flac": "flac", "mp3": "libmp3lame"}
AFTER_THE_CUT = ["resample", "trim", "quality", "features"]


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


def compare(report: Report, recording: Path) -> None:
    # A short trial with other settings caches the cut, and compiles the kernels.
    few = {"filter": {"max_duration": 5}}
    build(recording, "cut", [{"resample": {"sample_rate": 16000}}, few, "features"])
    seconds, shards = {}, {}
    for workers in (1, 2):
        cache = f"workers-{workers}"
        shutil.copytree(recording.with_name("cut"), recording.with_name(cache))
        measured = build(recording, cache, list(AFTER_THE_CUT), f"--workers={workers}")
        summary = measured.summary
        if summary["steps"]["split"]["computed"] or summary["steps"]["resample"]["reused"]:
            raise SystemExit(f"expected only the cut in the cache, but got {summary['steps']}")
        description = json.loads(Path(summary["output"], "dataset.json").read_text())
        seconds[workers] = measured.seconds
        shards[workers] = [shard["sha256"] for shard in description["shards"]]
    if shards[1] != shards[2]:
        raise SystemExit("the shards depend on the number of workers")
    detail = f"{seconds[1]:.1f} / {seconds[2]:.1f} s, {summary['kept']} clips"
    report.at_least(f"{recording.name}: one worker / two", seconds[1] / seconds[2], 1.7, detail)


def main() -> int:
    report = Report()
    for suffix, codec in CODECS.items():
        with TemporaryDirectory() as folder:
            recording = encode(Path(folder, f"hour.{suffix}"), codec, an_hour_of_speech(), RATE)
            time.sleep(SECONDS_TO_SETTLE)
            compare(report, recording)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
