"""What the engine costs: beside independent processes, in memory, and to start.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.overheads

It exits 1 if a figure misses its target.
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
from snac import SNAC

import speechbuild
from benchmarks import corpora
from benchmarks.builds import HOUR, cold_build, whole_chain
from benchmarks.processes import Report, expect_work, python
from benchmarks.processes import speechbuild as run_speechbuild
from tests.common import references
from tests.common.parity import MIN_AGREEMENT

LONG_CLIP, LONGEST_CLIP = 600, 3 * HOUR


def two_workers(work: Path, rounds: int, report: Report) -> None:
    """The independent processes build alternate clips, so their halves are as good as equal."""
    corpus, steps = corpora.varied_speech(work / "speech", HOUR / 2), whole_chain(work)
    ranked = corpus._replace(rows=sorted(corpus.rows, key=lambda row: row["duration"]))
    halves = [ranked.part(f"half-{first}", slice(first, None, 2)) for first in range(2)]
    cold_build(corpus.first(10), steps, work / "both")
    together, apart = [], []
    for _ in range(rounds):
        together.append(cold_build(corpus, steps, work / "both").seconds)
        with ThreadPoolExecutor(2) as pool:
            builds = pool.map(
                lambda half: cold_build(half, steps, work / half.manifest.stem, workers=1), halves
            )
            apart.append(max(each.seconds for each in builds))
    ours, peer = median(together), median(apart)
    report.at_least("two processes / two workers", peer / ours, 0.9, f"{peer:.1f} / {ours:.1f} s")


def long_clip(work: Path, report: Report) -> None:
    """The idle worker has loaded the same model and kernels, for a clip of one second."""
    steps = whole_chain(work)
    idle, busy = (
        cold_build(corpora.one_clip(work / f"{each}s", each), steps, work / "long", 1, memory=True)
        for each in (1, LONG_CLIP)
    )
    detail = f"{busy.worker:,.0f} - {idle.worker:,.0f} MB"
    report.at_most("MB more for a ten-minute clip", busy.worker - idle.worker, 1000, detail)
    (sample,) = speechbuild.open_dataset(busy.summary["output"])
    pitch, *_ = references.pyin(sample["audio"], corpora.LJ_RATE)
    at_rate = references.resample(sample["audio"], corpora.LJ_RATE, 24000)
    codes = references.snac_codes(SNAC.from_pretrained(str(work / "snac")), at_rate)
    for name, same in (
        ("pitch", np.isclose(sample["pitch"], pitch, rtol=1e-6)),
        ("snac", sample["snac"] == references.snac_frames(codes)),
    ):
        share, detail = float(same.mean()), f"{same.sum():,} of {same.size:,}"
        report.at_least(f"its {name}, as the peer's in one piece", share, MIN_AGREEMENT, detail)


def hours_in_one_clip(work: Path, report: Report) -> None:
    """`resample` runs in a build of its own, so that the worker's peak is that of `features`."""
    peaks = []
    for seconds in (1, LONGEST_CLIP):
        cold_build(corpora.one_clip(work / f"{seconds}s", seconds), ["resample"], work / "hours")
        steps = "--set=steps=[resample, features]"
        build = run_speechbuild("build", work / "hours/recipe.yaml", steps, memory=True)
        expect_work(build, shards=1, features=1)
        peaks.append(build.worker)
    (sample,) = speechbuild.open_dataset(build.summary["output"])
    own = sum(each.nbytes for each in sample.values() if isinstance(each, np.ndarray)) / 1e6
    detail = f"{peaks[1]:,.0f} - {peaks[0]:,.0f} - {own:,.0f} MB of input and output"
    report.at_most("MB more for three hours' features", peaks[1] - peaks[0] - own, 2000, detail)


def start_up(report: Report) -> None:
    seconds = median(python("-m", "speechbuild", "--help").seconds for _ in range(9))
    report.at_most("seconds for --help", seconds, 0.5, "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    arguments, report = parser.parse_args(), Report()
    start_up(report)
    with TemporaryDirectory() as work:
        two_workers(Path(work), arguments.rounds, report)
        long_clip(Path(work), report)
        hours_in_one_clip(Path(work), report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
