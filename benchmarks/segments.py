"""200 segments of a one-hour MP3, beside one decode of it.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.segments

The segments cover the whole hour. It exits 1 if a figure misses its target.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from benchmarks.corpora import speech_files
from benchmarks.processes import Measured, Report, python, speechbuild
from speechbuild import Audio, Recording, decode_spans
from tests.common.encoding import encode

RATE, SECONDS, SEGMENTS, ROUNDS = 44100, 3600, 200, 3
LENGTH = SECONDS // SEGMENTS


def an_hour_of_speech() -> Iterator[NDArray[np.float32]]:
    clips = [Audio(*soundfile.read(file, dtype="float32")) for file in speech_files()]
    left = RATE * SECONDS
    for samples in cycle([clip.resampled(RATE).samples for clip in clips]):
        yield np.c_[samples, samples[::-1]][:left]
        if (left := left - len(samples)) <= 0:
            return


def medians(*jobs: Callable[[], object]) -> list[float]:
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(ROUNDS):
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def build(work: Path, name: str, rows: list[dict[str, object]]) -> Measured:
    (work / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    recipe = {
        "name": name,
        "cache": f"{name}-cache",
        "sources": [{"manifest": {"path": f"{name}.jsonl"}}],
        "steps": [{"resample": {"sample_rate": 16000}}],
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    measured = speechbuild("build", work / "recipe.yaml", "--workers=1", memory=True)
    if abs(measured.summary["hours"] - 1) > 1e-4:
        raise SystemExit(f"expected an hour, but got {measured.summary}")
    return measured


def main() -> int:
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        file = encode(Path(folder, "hour.mp3"), "libmp3lame", an_hour_of_speech(), RATE)
        spans = [Recording(file, number * LENGTH, LENGTH) for number in range(SEGMENTS)]

        def cut() -> None:
            results = decode_spans(spans, None, SECONDS)
            if sum(each.duration for each in results if isinstance(each, Audio)) != SECONDS:
                raise SystemExit("some segments were lost")

        peer, ours = medians(lambda: soundfile.read(file, dtype="float32"), cut)
        report.at_most("Decoding, to soundfile.read", ours / peer, 3, f"{ours:.2f} s, {peer:.2f} s")

        rows: list[dict[str, object]] = [
            {"audio_filepath": file.name, "offset": span.offset, "duration": LENGTH}
            for span in spans
        ]
        parts = build(file.parent, "segments", rows)
        whole = build(file.parent, "whole", [{"audio_filepath": file.name}])
        read = python(
            "-c", f"import soundfile; soundfile.read({str(file)!r}, dtype='float32')", memory=True
        )
        for name, other in (("a build of the file whole", whole), ("soundfile.read", read)):
            detail = f"{parts.seconds:.1f} s, {other.seconds:.1f} s"
            report.at_most(f"A build, to {name}", parts.seconds / other.seconds, 3, detail)
        detail = f"{parts.worker:.0f} MB, {read.parent:.0f} MB"
        report.at_most(
            "Its worker's memory, to soundfile.read", parts.worker / read.parent, 0.25, detail
        )
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
