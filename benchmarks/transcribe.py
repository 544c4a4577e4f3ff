"""`transcribe`: its speed against `transformers` and faster-whisper, its errors and word times.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.transcribe [speed] [errors] [words]

It exits 1 if a figure misses its target.
"""

import argparse
import difflib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import jiwer
import numpy as np
import soundfile

from benchmarks.check_text import Row, sentences
from benchmarks.processes import Report, python
from speechbuild import Audio, Language
from speechbuild_models.error_rates import compare
from speechbuild_models.transcribe import Transcribe

TIMED_CLIPS, ROUNDS, ALIGNED_CLIPS = 6, 2, 16
# What `transcribe` asks of glibc, as a user of faster-whisper could ask it.
KEEP_MEMORY = ":".join(
    f"glibc.malloc.{each}"
    for each in ("mmap_threshold=0x10000000", "trim_threshold=0x20000000", "arena_max=1")
)


def run(
    engine: str, model: str, precision: str, rows: list[Row], rounds: int = 1, **environment: str
) -> Any:
    """Return an engine's `texts` and `seconds`."""
    environment["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, environment):
        listing = Path(folder, "clips.json")
        listing.write_text(json.dumps(rows))
        return python(
            "-m", "benchmarks.peers.whispers", engine, model, precision, listing, rounds
        ).summary


def english() -> list[Row]:
    return [row for row in sentences() if row["lang"] == "en"]


def speed(model: str, report: Report) -> None:
    rows = english()[:TIMED_CLIPS]
    audio = sum(soundfile.info(row["audio_filepath"]).duration for row in rows)

    def seconds(engine: str, precision: str, **environment: str) -> float:
        taken = float(run(engine, model, precision, rows, ROUNDS, **environment)["seconds"])
        print(f"  {engine}, {precision}: {audio / taken:.1f} times real time", *environment)
        return taken

    peers = ("faster-whisper", "faster-whisper in batches")
    own = {precision: seconds("speechbuild", precision) for precision in ("int8", "float32")}
    plain = seconds("transformers", "float32")
    report.at_least("int8 over transformers", plain / own["int8"], 2, f"on {audio:.0f} s")
    for precision, taken in own.items():
        best = min(seconds(peer, precision) for peer in peers)
        report.at_least(f"{precision} over faster-whisper's best", best / taken, 1, "")
    tuned = min(seconds(peer, "int8", GLIBC_TUNABLES=KEEP_MEMORY) for peer in peers)
    print(f"int8 over faster-whisper's best with glibc tuned by hand: {tuned / own['int8']:.2f}")


def errors(model: str, report: Report) -> None:
    rows, rates = sentences(), {}
    for engine, precision in (("transformers", "float32"), ("speechbuild", "int8")):
        texts = run(engine, model, precision, rows)["texts"]
        print(f"{engine}, {precision}, with {texts.count('')} clips dropped:")
        for name in (*dict.fromkeys(row["lang"] for row in rows), "all"):
            pairs = [
                compare(row["text"], text, Language.of(row["lang"]))
                for row, text in zip(rows, texts, strict=True)
                if name in (row["lang"], "all")
            ]
            given, heard = [each.given for each in pairs], [each.heard for each in pairs]
            rates[precision] = 100 * jiwer.wer(given, heard)
            print(
                f"  {name}: WER {rates[precision]:.1f}%, CER {100 * jiwer.cer(given, heard):.1f}%"
            )
    report.at_most(
        "WER of int8 less that of float32", rates["int8"] - rates["float32"], 1, "points"
    )


def words(model: str, report: Report) -> None:
    """Compare the times with those of wav2vec2's letters, for the words that both models hear."""
    import transformers

    reference = transformers.pipeline("automatic-speech-recognition", "facebook/wav2vec2-base-960h")
    step = Transcribe(model=model, language="en", words=True).prepare(None)
    step.setup("cpu")
    differences = []
    for row in english()[:ALIGNED_CLIPS]:
        audio = Audio(*soundfile.read(row["audio_filepath"])).resampled(16000)
        [fields] = step.process_batch([audio], text=[None], words=[None])
        assert isinstance(fields, dict)
        own, other = fields["words"], reference(audio.samples, return_timestamps="word")["chunks"]
        spelt = [word.upper().strip('.,?!"') for word, _, _ in own]
        matcher = difflib.SequenceMatcher(None, spelt, [each["text"] for each in other])
        for first, other_first, count in matcher.get_matching_blocks():
            for at in range(count):
                expected = other[other_first + at]["timestamp"]
                differences.append(np.subtract(own[first + at][1:], expected))
    for name, each in zip(("starts", "ends"), np.abs(differences).T, strict=True):
        detail = f"of {len(each)}, median {np.median(each):.2f} s"
        report.at_least(
            f"Word {name} within 0.2 s, %", 100 * float(np.mean(each <= 0.2)), 85, detail
        )


def main() -> int:
    parts = {"speed": speed, "errors": errors, "words": words}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--model", default="openai/whisper-tiny")
    arguments, report = parser.parse_args(), Report()
    for name in arguments.parts:
        parts[name](arguments.model, report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
