"""`align` with facebook/wav2vec2-base-960h: word boundaries, and swapped transcripts.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.alignment

It exits 1 if a figure misses its target.
"""

import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import soundfile
from numpy.typing import NDArray

import speechbuild
from benchmarks.processes import Report, digits_folder

WORDS_PER_CLIP, CLIPS = 4, 260
SECONDS_PER_FRAME = 256 / 22050
Row = dict[str, Any]


def built(work: Path, name: str, rows: list[Row], steps: list[Any]) -> speechbuild.Dataset:
    (work / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    recipe = {"name": name, "sources": [{"manifest": {"path": f"{name}.jsonl"}}], "steps": steps}
    (work / f"{name}.yaml").write_text(json.dumps(recipe))
    # A later trial puts other clips in the same output.
    summary = speechbuild.build(work / f"{name}.yaml", accept_changes=True)
    return speechbuild.open_dataset(summary["output"])


def splice(digits: Path, work: Path, top_db: int, count: int, pause: float = 0) -> list[Row]:
    """Return clips of one speaker's digits, none used twice, with a pause around each digit."""
    rows = [json.loads(line) for line in (digits / "manifest.jsonl").read_text().splitlines()]
    random.Random(0).shuffle(rows)
    speakers = sorted({row["speaker"] for row in rows})
    unused = [[row for row in rows if row["speaker"] == speaker] for speaker in speakers]
    clips = []
    for number in range(count):
        words = [unused[number % len(speakers)].pop() for _ in range(WORDS_PER_CLIP)]
        whole = [soundfile.read(digits / word["audio_filepath"])[0] for word in words]
        parts = [
            librosa.effects.trim(each, top_db=top_db, frame_length=256, hop_length=64)[0]
            for each in whole
        ]
        hush = np.random.default_rng(number).normal(0, 1e-4, round(pause * 8000))
        samples = np.concatenate([hush, *(each for part in parts for each in (part, hush))])
        soundfile.write(work / f"{top_db}-{number}.wav", samples, 8000)
        lengths = np.array(list(map(len, parts))) / 8000
        ends = np.cumsum(lengths + pause)
        clips.append(
            {
                "audio_filepath": f"{top_db}-{number}.wav",
                "text": " ".join(word["text"] for word in words),
                "joins": ends[:-1].tolist(),
                "spans": np.c_[ends - lengths, ends].tolist(),
            }
        )
    return clips


def errors_at_joins(work: Path, clips: list[Row]) -> NDArray[np.float64]:
    """In seconds. A boundary is the middle of the frames that the space was given."""
    errors = []
    for sample in built(work, "joins", clips, ["resample", "text", "align"]):
        middles = (np.cumsum(sample["durations"]) - sample["durations"] / 2) * SECONDS_PER_FRAME
        errors.append(middles[np.array(list(sample["text"])) == " "] - sample["joins"])
    return np.concatenate(errors)


def boundaries(work: Path, top_db: int, report: Report) -> None:
    errors = errors_at_joins(work, splice(digits_folder(), work, top_db, CLIPS))
    print(f"Digits trimmed at {top_db} dB: {len(errors)} joins")
    report.at_most("Further than 80 ms", float(np.mean(np.abs(errors) > 0.08)) * 100, 10, "%")
    report.at_most("Median error", float(np.median(np.abs(errors))) * 1000, 30, "ms")


def word_times(work: Path, report: Report) -> None:
    """Compare `words` with where each digit was put."""
    clips = splice(digits_folder(), work, 20, CLIPS // 4, pause=0.3)
    data = built(work, "words", clips, ["resample", "text", {"align": {"words": True}}])
    errors = np.concatenate(
        [np.subtract([word[1:] for word in each["words"]], each["spans"]) for each in data]
    )
    print(f"Digits between pauses: {len(errors)} words")
    for name, own in zip(("Starts", "Ends"), errors.T, strict=True):
        print(f"{name}: {np.mean(np.abs(own) <= 0.08):.1%} within 80 ms, ", end="")
        print(f"{np.median(own) * 1000:.0f} ms late at the median")
        report.at_most(f"{name}' median error", float(np.median(np.abs(own))) * 1000, 80, "ms")


def swaps(work: Path, report: Report) -> None:
    folder = digits_folder().with_name("ljspeech")
    lines = [line.split("|") for line in (folder / "metadata.csv").read_text().splitlines()]
    rows = [
        {"id": name, "audio_filepath": str(folder / f"wavs/{name}.wav"), "text": text}
        for name, _, text in lines
    ]
    steps = ["resample", "trim", "text", {"features": {"kinds": ["log_mel"]}}, "align"]
    misses = sum(
        sample["durations"].sum() != sample["log_mel"].shape[1]
        for sample in built(work, "lj", rows, steps)
    )
    report.at_most("LJ clips whose durations do not sum to their frames", int(misses), 0, "")
    wrong_scores, right_scores, escaped = [], [], 0
    # Each clip is swapped in one of the trials.
    order = random.Random(0).sample(range(len(rows)), len(rows))
    for first in range(0, len(rows), 4):
        a, b, c, d = order[first : first + 4]
        texts = {a: b, b: a, c: d, d: c}
        spoilt = [row | {"text": rows[texts.get(at, at)]["text"]} for at, row in enumerate(rows)]
        index = built(work, "lj", spoilt, steps).index
        scores = dict(zip(index["id"].to_pylist(), index["align_score"].to_pylist(), strict=True))
        swapped = {rows[at]["id"] for at in texts}
        escaped += len(swapped - set(sorted(scores, key=scores.__getitem__)[:4]))
        wrong_scores += [scores[name] for name in swapped]
        right_scores += [scores[name] for name in scores.keys() - swapped]
    print(f"Swapped: at most {max(wrong_scores):.2g}. Others: at least {min(right_scores):.2g}.")
    report.at_most("Swapped, and not among the four worst, in 8 trials", escaped, 0, "")


def main() -> int:
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        for top_db in (20, 30):
            boundaries(Path(folder), top_db, report)
        word_times(Path(folder), report)
        swaps(Path(folder), report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
