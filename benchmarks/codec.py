"""`codec` with Mimi's published weights, against `transformers`, on the LJ clips.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.codec [agreement words speed memory]

It exits 1 if a figure misses its target.
"""

import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import jiwer
import numpy as np
import soundfile
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from benchmarks.peers.mimis import MODEL, PEERS, RATE, Clips, load
from benchmarks.processes import Measured, Report, digits_folder, python
from speechbuild import Audio
from speechbuild_codecs import Decoder
from speechbuild_models.transcribe import Transcribe

_TIMED_CLIPS, _ROUNDS = 8, 2
_LONG_SECONDS, _SHORT_SECONDS, _LONGEST_SECONDS = 120, 30, 600
# Otherwise glibc hands each large tensor back to the kernel. Only the peers get this.
_KEEP_MEMORY = "glibc.malloc.mmap_threshold=0x40000000:glibc.malloc.trim_threshold=0x40000000"


def read_corpus() -> tuple[Clips, list[str]]:
    """Return the LJ clips at Mimi's rate, and their texts."""
    folder = digits_folder().with_name("ljspeech")
    rows = [line.split("|") for line in (folder / "metadata.csv").read_text().splitlines()]
    clips = [Audio(*soundfile.read(folder / f"wavs/{row[0]}.wav", dtype="float32")) for row in rows]
    return [clip.resampled(RATE).samples for clip in clips], [row[2] for row in rows]


def joined(clips: Clips, seconds: int) -> Clips:
    """Return one clip of this length, made of all the clips."""
    return [np.resize(np.concatenate(clips), seconds * RATE)]


def run(engine: str, clips: Clips, memory: bool = False, tunables: str = "") -> Measured:
    """Run an engine in a process of its own, with one thread."""
    environment = {"OMP_NUM_THREADS": "1", "GLIBC_TUNABLES": tunables}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, environment):
        np.savez(Path(folder, "clips.npz"), *clips)
        return python("-m", "benchmarks.peers.mimis", engine, f"{folder}/clips.npz", memory=memory)


def agreement(report: Report, clips: Clips, _: list[str]) -> None:
    engines = load("speechbuild"), load("whole")
    cases = {f"{len(clips)} clips": clips, f"{_LONG_SECONDS} s": joined(clips, _LONG_SECONDS)}
    for name, case in cases.items():
        ours, theirs = (np.concatenate(encode(case)) for encode in engines)
        detail = f"{np.sum(ours != theirs)} of {ours.size:,} differ"
        share = 100 * float(np.mean(ours == theirs))
        report.at_least(f"equal codes, {name}", share, 99.9, detail)


def words(report: Report, clips: Clips, texts: list[str]) -> None:
    decoder, normalise = Decoder(MODEL), EnglishTextNormalizer({})
    decoded = [decoder.decode(codes) for codes in load("speechbuild")(clips)]
    whisper = Transcribe(model="openai/whisper-base", language="en").prepare(None)
    whisper.setup("cpu")

    def error_rate(audio: list[Audio]) -> float:
        absent = {name: [None] * len(audio) for name in whisper.optional_reads}
        results = whisper.process_batch(audio=audio, **absent)
        heard = [each["text"] if isinstance(each, dict) else "" for each in results]
        return 100 * float(jiwer.wer(list(map(normalise, texts)), list(map(normalise, heard))))

    detail = f"%; {error_rate([Audio(clip, RATE) for clip in clips]):.1f}% on the originals"
    report.at_most("word errors on the decoded clips", error_rate(decoded), 10, detail)


def speed(report: Report, clips: Clips, _: list[str]) -> None:
    timed = clips[:_TIMED_CLIPS]
    seconds = dict.fromkeys(("speechbuild", *PEERS), np.inf)
    for _round in range(_ROUNDS):
        for engine in seconds:
            measured = run(engine, timed, tunables=_KEEP_MEMORY if engine in PEERS else "")
            seconds[engine] = min(seconds[engine], measured.summary["seconds"])
    times = ", ".join(f"{engine} {each:.2f} s" for engine, each in seconds.items())
    ratio = min(seconds[engine] for engine in PEERS) / seconds["speechbuild"]
    detail = f"{sum(map(len, timed)) / RATE:.0f} s of audio: {times}"
    report.at_least("speed, over the fastest of transformers", ratio, 1.5, detail)


def memory(report: Report, clips: Clips, _: list[str]) -> None:
    peaks = {
        seconds: run("speechbuild", joined(clips, seconds), memory=True).parent
        for seconds in (_SHORT_SECONDS, _LONG_SECONDS, _LONGEST_SECONDS)
    }
    theirs = run("whole", joined(clips, _LONG_SECONDS), memory=True).parent
    listed = ", ".join(f"{seconds} s {peak:,.0f} MB" for seconds, peak in peaks.items())
    detail = f"{listed}; transformers {_LONG_SECONDS} s {theirs:,.0f} MB"
    growth = peaks[_LONGEST_SECONDS] / peaks[_SHORT_SECONDS]
    report.at_most("peak memory, longest over shortest", growth, 1.25, detail)


def main() -> int:
    report, corpus = Report(), read_corpus()
    parts = {part.__name__: part for part in (agreement, words, speed, memory)}
    for name in sys.argv[1:] or parts:
        parts[name](report, *corpus)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
