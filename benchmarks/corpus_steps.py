"""What a corpus step costs: its memory for each row, and a rebuild for a new threshold.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.corpus_steps

It exits 1 if a figure is over its target.
"""

import argparse
import json
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.processes import Report, speechbuild
from benchmarks.scale import SECONDS_TO_SETTLE, write_clips
from speechbuild import build
from speechbuild.steps import corpus

_UNREAD_BYTES = 2000


def write_recipe(work: Path, name: str, steps: list[object]) -> Path:
    recipe = {
        "name": name,
        "sources": [{"manifest": {"path": "manifest.jsonl"}}],
        "steps": [{"resample": {"sample_rate": 16000}}, "quality", *steps],
    }
    (work / f"{name}.yaml").write_text(json.dumps(recipe))
    return work / f"{name}.yaml"


def peak_of_corpus_step(recipe: Path) -> int:
    """Build in this process, and return the most bytes that the corpus step's task allocated."""
    run_corpus_step, peaks = corpus.run_corpus_step, []

    def traced(*arguments: Any) -> None:
        tracemalloc.start()
        run_corpus_step(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()

    with patch.object(corpus, "run_corpus_step", traced):
        build(recipe, debug=True, progress=False)
    return max(peaks)


def measure(work: Path, count: int) -> int:
    rows = (json.loads(line) for line in write_clips(work, range(count)))
    lines = (json.dumps(row | {"notes": "x" * _UNREAD_BYTES}) + "\n" for row in rows)
    (work / "manifest.jsonl").write_text("".join(lines))
    time.sleep(SECONDS_TO_SETTLE)
    report, select = Report(), {"best": "snr_db", "share": 0.9, "per": "speaker"}
    recipe = write_recipe(work, "selected", [{"select": select}])
    first = speechbuild("build", recipe)
    again = speechbuild("build", recipe, "--set=select.share=0.8")
    work_done = {name for name, each in again.summary["steps"].items() if each["computed"]}
    if work_done != {"select"}:
        raise SystemExit(f"a new share ran {work_done}")
    detail = f"{again.seconds:.1f} / {first.seconds:.1f} s"
    report.at_most("a new share / the first build", again.seconds / first.seconds, 0.5, detail)
    peak = peak_of_corpus_step(
        write_recipe(work, "selected", [{"select": select | {"share": 0.7}}])
    )
    name = f"bytes for each row, beside {_UNREAD_BYTES} that are not read"
    report.at_most(name, peak / count, 1000, f"{peak / 1e6:.0f} MB")
    return report.exit_status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=30_000)
    arguments = parser.parse_args()
    with TemporaryDirectory() as work:
        return measure(Path(work), arguments.clips)


if __name__ == "__main__":
    sys.exit(main())
