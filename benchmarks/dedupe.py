"""`dedupe`: the copies that it finds, the different clips that it merges, and its cost at scale.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.dedupe [--fingerprints 1000000]

The step's constants were chosen on meetings/, noisy/ and books/, which `--tuning` reports on.
It exits 1 if a figure misses its target.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fingerprints import SyntheticCorpus, near_codes_per_million
from benchmarks.processes import Report
from benchmarks.speech import clips_of, cut
from speechbuild import Audio
from speechbuild_curation.duplicates.fingerprint import Fingerprint
from speechbuild_curation.duplicates.step import Dedupe
from tests.common.copies import encoded, with_gain
from tests.common.tables import table_for

REPORTED = ("speakers", "ljspeech", "languages")
TUNING = ("meetings", "noisy", "books")

random = np.random.default_rng(0)


def recut(audio: Audio) -> Audio:
    """Take up to a tenth of the clip, and 0.3 s at most, from each end."""
    start, end = random.uniform(0, min(0.3, audio.duration / 10), 2)
    return cut(audio, start, audio.duration - end)


def excerpt(audio: Audio) -> Audio:
    start = random.uniform(0, max(audio.duration - 1.2, 0))
    return cut(audio, start, start + random.uniform(1, 1.2))


COPIES: dict[str, Callable[[Audio], Audio]] = {
    "MP3, 32 kbit/s": lambda audio: encoded(audio, "mp3", 32000, 22050),
    "Opus, 24 kbit/s": lambda audio: encoded(audio, "opus", 24000, 48000),
    "through 8 kHz, -12 dB": lambda audio: with_gain(audio.resampled(8000), -12),
    "re-cut": recut,
}
#: These have no target.
HARSH_COPIES: dict[str, Callable[[Audio], Audio]] = {
    "MP3, 16 kbit/s": lambda audio: encoded(audio, "mp3", 16000, 16000),
    "Opus, 12 kbit/s": lambda audio: encoded(audio, "opus", 12000, 48000),
    "re-cut, 8 kHz and Opus, 16 kbit/s": lambda audio: encoded(
        recut(audio).resampled(8000), "opus", 16000, 48000
    ),
}


def fingerprint(audio: Audio) -> dict[str, Any]:
    return Fingerprint().process(audio.resampled(16000), None)


def twins(columns: Mapping[str, Sequence[Any]]) -> dict[int, int | None]:
    """Return the twin of each row that `dedupe` drops."""
    drops = Dedupe().process_corpus(table_for(Dedupe(), columns))
    return {row: drop.twin for row, drop in enumerate(drops) if drop}


def twins_among(prints: list[dict[str, Any]]) -> dict[int, int | None]:
    return twins({name: [each[name] for each in prints] for name in Dedupe.reads})


def find_copies(report: Report, title: str, clips: list[Audio]) -> None:
    print(f"{len(clips)} {title}: the share of copies found")
    originals, wrong = [fingerprint(audio) for audio in clips], 0
    for name, copy in (COPIES | HARSH_COPIES).items():
        found = twins_among(originals + [fingerprint(copy(audio)) for audio in clips])
        right = sum(twin == row - len(clips) for row, twin in found.items())
        wrong += len(found) - right
        report.at_least(f"  {name}", right / len(clips), 0.95 if name in COPIES else 0, "")
    report.at_most("  Different clips merged", wrong, 0, "")


def scale(report: Report, count: int) -> None:
    real = [fingerprint(clip.audio) for corpus in (*REPORTED, *TUNING) for clip in clips_of(corpus)]
    with tempfile.TemporaryDirectory() as folder:
        corpus = SyntheticCorpus([each["_dedupe_levels"] for each in real], count)
        columns = corpus.columns(Path(folder))
        # These rows have neither the jingle nor a copy.
        sample = [{name: columns[name][row] for name in columns} for row in range(0, 1000, 4)]
        for name, prints in (("Real", real), ("Synthetic", sample)):
            landmarks = [each["_dedupe_landmarks"] for each in prints]
            seconds = sum(len(each["_dedupe_levels"]) for each in prints) / 100
            print(
                f"{name} clips: {seconds / len(prints):.1f} s each, "
                f"{sum(map(len, landmarks)) / seconds:.1f} landmarks a second, "
                f"{near_codes_per_million(landmarks):.1f} near pairs of codes in a million"
            )
        started, cpu_started = time.perf_counter(), time.process_time()
        found = twins(columns)
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
    right = sum(
        twin is not None and corpus.original_of(row) == corpus.original_of(twin)
        for row, twin in found.items()
    )
    planted = sum(corpus.original_of(row) != row for row in range(count))
    report.at_most(f"Seconds for {count:,} fingerprints", seconds, 600, f"{cpu:.0f} s of CPU")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    report.at_most("  Peak GB, leaving 1 to the build's own table", peak, 3, "")
    report.at_least(f"  Share of {planted:,} planted copies found", right / planted, 0.95, "")
    report.at_most("  Different clips merged", len(found) - right, count // 100_000, "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fingerprints", type=int, default=100_000, help="0 leaves scale out.")
    parser.add_argument("--only-scale", action="store_true")
    parser.add_argument("--tuning", action="store_true")
    arguments, report = parser.parse_args(), Report()
    if not arguments.only_scale:
        corpora = TUNING if arguments.tuning else REPORTED
        clips = [clip.audio for corpus in corpora for clip in clips_of(corpus)]
        find_copies(report, "whole clips", clips)
        find_copies(report, "excerpts of 1 to 1.2 s", [excerpt(audio) for audio in clips])
        digits = [fingerprint(clip.audio) for clip in clips_of("digits")]
        report.at_most(f"Merged, of {len(digits):,} digits", len(twins_among(digits)), 5, "")
    if arguments.fingerprints:
        scale(report, arguments.fingerprints)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
