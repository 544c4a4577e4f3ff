"""The time and memory of `segment` against a recording's length, up to ten hours.

SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.long_books [--work DIR]

Listening runs a tiny seeded model over real audio. Matching gets what the default model hears in
the joined book of `benchmarks.books`, over and over. Each figure is from a process of its own.
"""

import argparse
import json
import random
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile

from benchmarks.joined_book import JoinedBook, heard_in
from benchmarks.processes import Report, digits_folder, python
from speechbuild import Recording
from speechbuild_models.segmenting.heard import FRAMES_PER_SECOND

HOURS = (0.1, 1, 10)
TIMED = """
import os, sys, time
os.environ["OMP_NUM_THREADS"] = "1"
import numpy as np
from speechbuild import Drop, Recording
from speechbuild_models.segmenting.step import Segment
{}
run(sys.argv[1])
start = time.perf_counter()
print(run(sys.argv[2]), time.perf_counter() - start)
"""
LISTENING = """
step = Segment(model=sys.argv[3]).preceded_by[0].prepare(None)
step.setup("cpu")
def run(path):
    [heard] = step.process_batch([Recording(path)])
    return len(heard["_levels"])
"""
MATCHING = """
def run(name):
    text, heard = open(f"{name}.txt").read(), np.load(f"{name}.npz")
    pieces = Segment().process(Recording("a"), text, None, None, **heard)
    return sum(len(each.fields["words"]) for each in pieces if not isinstance(each.fields, Drop))
"""


def save_tiny_model(folder: Path) -> Path:
    """Save a CTC model that costs next to nothing, so that all else shows."""
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = dict.fromkeys(("hidden_size", "intermediate_size"), 16)
    config = transformers.Wav2Vec2Config(
        **sizes, num_hidden_layers=1, num_attention_heads=1, conv_dim=[2] * 7, vocab_size=28
    )
    model = transformers.Wav2Vec2ForCTC(config)
    # As in speech, most frames are blanks.
    model.lm_head.bias.data[0] = 0.2
    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    symbols = ["<pad>", *"|ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    (folder / "vocab.json").write_text(json.dumps({each: at for at, each in enumerate(symbols)}))
    return folder


def save_repeated(name: Path, heard: dict[str, np.ndarray], times: int, text: str) -> Path:
    """Save what is heard in a recording that is played several times, and a text for it."""
    repeated = {key: np.concatenate([value] * times) for key, value in heard.items()}
    starts = np.repeat(np.arange(times) * len(heard["_levels"]), len(heard["_spikes"]))
    repeated["_spikes"][:, 1:3] += starts[:, None].astype(np.int32)
    np.savez(f"{name}.npz", allow_pickle=False, **repeated)
    Path(f"{name}.txt").write_text(text)
    return name


def measure(program: str, *arguments: Path) -> tuple[int, float, float]:
    """Return a program's count, its seconds and its peak megabytes."""
    result = python("-c", TIMED.format(program), *arguments, memory=True)
    count, seconds = result.output.split()
    return int(count), float(seconds), result.parent


def compare(report: Report, name: str, runs: list[tuple[int, float, float]]) -> None:
    """Print each length's figures, and compare the two longest."""
    for hours, (count, seconds, megabytes) in zip(HOURS, runs, strict=True):
        print(f"{name}, {hours} h: {count:,} in {seconds:.1f} s, {megabytes:.0f} MB", flush=True)
    (few, short, small), (many, long, large) = runs[-2:]
    report.at_most(f"{name}: time for each, 10 h over 1 h", long / many / (short / few), 1.3, "")
    print(f"{name}: {(large - small) / (HOURS[-1] - HOURS[-2]):.0f} MB more for each hour")


def run(work: Path, scratch: Path) -> int:
    """Measure both halves of the step."""
    report, book = Report(), JoinedBook(digits_folder().parent, work)
    heard = heard_in(Recording(book.audio), work)
    counts = [round(each * 3600 * FRAMES_PER_SECOND / len(heard["_levels"])) for each in HOURS]
    once = save_repeated(scratch / "once", heard, 1, book.text)
    runs = []
    for times in counts:
        text = "\n\n".join([book.text] * times)
        runs.append(measure(MATCHING, once, save_repeated(scratch / "long", heard, times, text)))
    compare(report, "matched words", runs)

    dice, words = random.Random(0), book.text.split()
    before, after = (" ".join(dice.choices(words, k=88_000)) for _ in range(2))
    text = f"{before}.\n\n{book.text}\n\n{after}"
    count, seconds, megabytes = measure(
        MATCHING, once, save_repeated(scratch / "1", heard, 1, text)
    )
    detail = f"of {len(text):,} characters, in {seconds:.1f} s, {megabytes:.0f} MB"
    report.at_least("words found in a long book", count, runs[0][0] / counts[0], detail)

    model, (samples, rate) = (
        save_tiny_model(scratch / "model"),
        soundfile.read(book.audio, dtype="int16"),
    )
    runs = []
    for times in counts:
        with soundfile.SoundFile(scratch / "long.wav", "w", rate, 1) as file:
            for _ in range(times):
                file.write(samples)
        runs.append(measure(LISTENING, book.audio, scratch / "long.wav", model))
    compare(report, "heard frames", runs)
    return report.exit_status


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--work", type=Path)
    with TemporaryDirectory() as folder:
        sys.exit(run(parser.parse_args().work or Path(folder), Path(folder)))
