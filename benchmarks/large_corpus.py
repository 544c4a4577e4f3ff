"""Edits and memory on large corpora.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.large_corpus [PART...] [--rows N...]

It needs Linux and, for five million rows, 40 GB of temporary space and 45 minutes. It exits 1 if
a figure misses its target.
"""

import argparse
import json
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile

from benchmarks.processes import Measured, Report, expect_work, speechbuild
from benchmarks.scale import SECONDS_TO_SETTLE, write_clips

RATE, SPAN_SAMPLES, SPANS_PER_FILE = 16000, 80, 1000
RESAMPLE = {"resample": {"sample_rate": RATE}}
# Some 2,500 tiny spans fit in this, as that many sentences do in a shard of the default size.
SHARD_OF_SPANS = "10MB"


def write_spans(work: Path, count: int) -> Iterator[str]:
    """Write files of noise, and yield a row for each span of 5 ms."""
    random = np.random.default_rng(0)
    (work / "audio").mkdir()
    for number in range(count):
        name = f"audio/{number // SPANS_PER_FILE}.wav"
        if number % SPANS_PER_FILE == 0:
            soundfile.write(
                work / name, random.uniform(-0.3, 0.3, SPAN_SAMPLES * SPANS_PER_FILE), RATE
            )
        row = {
            "audio_filepath": name,
            "offset": number % SPANS_PER_FILE * SPAN_SAMPLES / RATE,
            "duration": SPAN_SAMPLES / RATE,
            "text": f"this is clip {number}. ".ljust(100, "-"),
            "speaker": str(number // SPANS_PER_FILE % 500),
        }
        yield json.dumps(row) + "\n"


def write_project(work: Path, rows: Iterable[str], steps: list[Any], **keys: Any) -> Path:
    with open(work / "manifest.jsonl", "w") as manifest:
        manifest.writelines(rows)
    recipe = {"name": "corpus", "sources": [{"manifest": {"path": "manifest.jsonl"}}]}
    (work / "recipe.yaml").write_text(json.dumps(recipe | {"steps": steps} | keys))
    time.sleep(SECONDS_TO_SETTLE)
    return work / "recipe.yaml"


def edit_transcript(manifest: Path, line: int) -> None:
    """Put a word before the text of one line."""
    edited = manifest.with_suffix(".new")
    with open(manifest) as old, open(edited, "w") as new:
        for number, row in enumerate(old):
            new.write(row.replace('"text": "', '"text": "so ') if number == line else row)
    edited.replace(manifest)


def first_idle_and_edit(recipe: Path, rows: int, rounds: int) -> tuple[Measured, float, float]:
    """Return a first build, and the median seconds with nothing to do and after one edit."""
    first = speechbuild("build", recipe, "--workers=2", memory=True)
    idle, edits = [], []
    for turn in range(1, rounds + 1):
        idle.append(speechbuild("build", recipe, "--workers=2", memory=True))
        expect_work(idle[-1])
        edit_transcript(recipe.with_name("manifest.jsonl"), rows * turn // (rounds + 1))
        edits.append(speechbuild("build", recipe, "--workers=2", memory=True))
        expect_work(edits[-1], shards=1, text=1)
    for title, builds in (("first build", [first]), ("nothing to do", idle), ("one edit", edits)):
        print(
            f"{rows:>9,} rows, {title}: {median(each.seconds for each in builds):.1f} s, "
            f"the leader {max(each.parent for each in builds):.0f} MB, "
            f"a worker {max(each.worker for each in builds):.0f} MB",
            flush=True,
        )
    first.parent = max(each.parent for each in (first, *edits))
    return first, median(each.seconds for each in idle), median(each.seconds for each in edits)


def clips(work: Path, arguments: argparse.Namespace, report: Report) -> None:
    """200,000 files of real digits, in shards of the default size."""
    count = 200_000
    steps = [RESAMPLE, "trim", "text", "fbank"]
    recipe = write_project(work, write_clips(work, range(count)), steps, splits={"test": 0.01})
    first, _, edit = first_idle_and_edit(recipe, count, arguments.rounds)
    detail = f"{edit:.1f} / {first.seconds:.0f} s"
    report.at_most("one edit / first build, 200,000 clips", edit / first.seconds, 0.08, detail)


def spans(work: Path, arguments: argparse.Namespace, report: Report) -> None:
    for count in arguments.rows:
        (folder := work / str(count)).mkdir()
        keys = {"splits": {"test": 0.01}, "shards": {"max_size": SHARD_OF_SPANS}}
        recipe = write_project(folder, write_spans(folder, count), [RESAMPLE, "text"], **keys)
        first, idle, edit = first_idle_and_edit(recipe, count, arguments.rounds)
        detail = f"{edit:.1f} / {idle:.1f} s"
        report.at_most(f"one edit / nothing to do, {count:,} spans", edit / idle, 3, detail)
        report.at_most(f"the leader's MB, {count:,} spans", first.parent, 1500, "")
        shutil.rmtree(folder)


def new_field(work: Path, arguments: argparse.Namespace, report: Report) -> None:
    """What a new scalar field rewrites and pushes, on the digits with fbank."""
    recipe = write_project(work, write_clips(work, range(3000)), [RESAMPLE, "fbank"])
    for layout in ("by_sample", "by_field"):
        output, url = work / layout, f"file://{work}/pushed-{layout}"
        options = [f"--output={output}", f"--set=shards={{layout: {layout}, count: 4}}"]
        speechbuild("build", recipe, *options)
        whole = speechbuild("push", output, url).summary["bytes"]
        before = {file: file.stat().st_ino for file in output.glob("shards/*")}
        steps = json.dumps([RESAMPLE, "fbank", "quality"])
        speechbuild("build", recipe, *options, f"--set=steps={steps}")
        written = [file for file, inode in before.items() if file.stat().st_ino != inode]
        pushed = speechbuild("push", output, url).summary["bytes"]
        print(
            f"{layout}: {len(written)} of {len(before)} tars rewritten, "
            f"{pushed / 1e6:.1f} of {whole / 1e6:.1f} MB pushed"
        )
    others = [file for file in written if not file.name.endswith(".json.tar")]
    report.at_most("tars of audio or arrays that by_field rewrites", len(others), 0, "")


def long_texts(work: Path, arguments: argparse.Namespace, report: Report) -> None:
    def lengthened(line: str) -> str:
        row = json.loads(line)
        return json.dumps(row | {"text": row["text"] * (1_000_000 // len(row["text"]))}) + "\n"

    recipe = write_project(work, map(lengthened, write_clips(work, range(400))), [RESAMPLE, "text"])
    build = speechbuild("build", recipe, "--workers=2", memory=True)
    detail = f"the leader {build.parent:.0f}, a worker {build.worker:.0f}, {build.seconds:.0f} s"
    report.at_most("400 transcripts of 1 MB, MB", max(build.parent, build.worker), 1000, detail)


def main() -> int:
    parts = {part.__name__: part for part in (clips, spans, new_field, long_texts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 5_000_000])
    parser.add_argument("--rounds", type=int, default=3)
    arguments, report = parser.parse_args(), Report()
    for name in arguments.parts or parts:
        with TemporaryDirectory() as folder:
            parts[name](Path(folder), arguments, report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
