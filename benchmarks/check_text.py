"""`check_text` on right transcripts, on swapped ones, and on those with one wrong word.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.check_text [--model openai/whisper-small]

The clips of each language are dealt into two halves. A bound on `cer` is chosen on one half and
applied to the other, so no figure comes from a clip that chose its bound. It exits 1 if a figure
misses its target.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet

from benchmarks.corpora import ljspeech_folder
from benchmarks.processes import Report, speechbuild

Row = dict[str, Any]
TRIALS, DIGITS, CAUTIOUS = 3, 60, 0.6


def read_manifest(folder: Path) -> list[Row]:
    rows = map(json.loads, (folder / "manifest.jsonl").read_text().splitlines())
    return [
        {
            "audio_filepath": str(folder / row["audio_filepath"]),
            "text": row["text"],
            "lang": row.get("lang", "en"),
        }
        for row in rows
    ]


def sentences() -> list[Row]:
    """Return the telephone prompts in four languages, and the LJ clips."""
    folder = ljspeech_folder()
    rows = read_manifest(folder.with_name("languages"))
    for line in (folder / "metadata.csv").read_text().splitlines():
        name, *_, text = line.split("|")
        rows.append({"audio_filepath": f"{folder}/wavs/{name}.wav", "text": text, "lang": "en"})
    return rows


def other_text(row: Row, rows: list[Row], chance: random.Random) -> str:
    others = [each for each in rows if each["lang"] == row["lang"] and each["text"] != row["text"]]
    return str(chance.choice(others)["text"])


def with_a_wrong_word(row: Row, rows: list[Row], chance: random.Random) -> str:
    """Return a row's text with one word replaced by a word of another text."""
    words = row["text"].split()
    at = chance.choice([at for at, word in enumerate(words) if any(map(str.isalpha, word))])
    while True:
        word = chance.choice(other_text(row, rows, chance).split())
        if word.isalpha() and word.lower() != words[at].lower().strip(".,"):
            return " ".join([*words[:at], word, *words[at + 1 :]])


def check(work: Path, model: str, rows: list[Row], *, hears: bool) -> list[Row]:
    """Build the rows, and return each one's line of the index."""
    lines = (json.dumps(row | {"id": f"{at:04d}"}) for at, row in enumerate(rows))
    (work / "rows.jsonl").write_text("\n".join(lines))
    recipe = {
        "name": "checked",
        "sources": [{"manifest": {"path": "rows.jsonl"}}],
        "steps": [{"resample": {"sample_rate": 16000}}, {"check_text": {"model": model}}],
        "report": False,
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    summary = speechbuild("build", work / "recipe.yaml", "--accept-changes").summary
    if not hears and summary["steps"]["check_text.hear"]["computed"]:
        raise SystemExit("a change of transcripts ran the model")
    index = pyarrow.parquet.read_table(Path(summary["output"], "index.parquet")).to_pylist()
    return sorted(index, key=lambda row: row["id"])


def scores(rows: list[Row], name: str = "cer") -> np.ndarray:
    """Return a score of each row. One that is unchecked counts as neither found nor accused."""
    return np.array([row[name] or 0 for row in rows])


def best_bound(right: np.ndarray, wrong: np.ndarray) -> float:
    """Return the middle of the bounds that give the least sum of the shares missed and accused."""
    bounds = np.arange(0.005, 1, 0.01)
    errors = np.array([(right > each).mean() + (wrong <= each).mean() for each in bounds])
    return float(np.median(bounds[np.isclose(errors, errors.min())]))


def cross_validated(right: np.ndarray, wrong: np.ndarray) -> tuple[float, float, str]:
    """Return the percentages found and accused, and the bounds. `wrong` is trials by clips."""
    is_odd = np.arange(len(right)) % 2 == 1
    for_odd, for_even = (best_bound(right[half], wrong[:, half]) for half in (~is_odd, is_odd))
    bounds = np.where(is_odd, for_odd, for_even)
    found, accused = 100 * (wrong > bounds).mean(), 100 * (right > bounds).mean()
    return float(found), float(accused), f"bounds {for_odd:.2f} and {for_even:.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--work", type=Path, help="A folder that keeps the transcriptions.")
    arguments, report, chance = parser.parse_args(), Report(), random.Random(0)
    rows = sentences()
    digits = chance.sample(read_manifest(ljspeech_folder().with_name("digits")), DIGITS)
    with tempfile.TemporaryDirectory() as folder:
        work, model = arguments.work or Path(folder), arguments.model
        work.mkdir(exist_ok=True)

        def planted(spoil: Any) -> list[list[Row]]:
            trials = [
                [row | {"text": spoil(row, rows, chance)} for row in rows] for _ in range(TRIALS)
            ]
            return [check(work, model, each, hears=False) for each in trials]

        checked = check(work, model, rows + digits, hears=True)
        swapped, one_word = planted(other_text), planted(with_a_wrong_word)
    right, words = checked[: len(rows)], checked[len(rows) :]

    found, accused, bounds = cross_validated(scores(right), np.stack(list(map(scores, swapped))))
    report.at_least("Swapped transcripts found, %", found, 95, bounds)
    report.at_most("Right transcripts accused, %", accused, 5, f"of {len(rows)}")
    languages, errors = np.array([row["lang"] for row in rows]), list(map(scores, one_word))
    for name in ("all", *dict.fromkeys(languages)):
        own = np.isin(languages, languages if name == "all" else name)
        found, accused, bounds = cross_validated(scores(right)[own], np.stack(errors)[:, own])
        print(
            f"One wrong word, {name}: {found:.0f}% found, {accused:.0f}% accused, {bounds}. "
            f"Right texts' cer: median {np.median(scores(right)[own]):.2f}, "
            f"most {scores(right)[own].max():.2f}"
        )
    for name in ("cer", "text_mismatch"):
        over = [
            f"{(scores(own, name) > CAUTIOUS).sum()} of {len(own)} {kind}"
            for kind, own in (
                ("swapped", [row for trial in swapped for row in trial]),
                ("right sentences", right),
                ("right digits", words),
            )
        ]
        print(f"{name} over {CAUTIOUS}: {', '.join(over)}")
    print(f"Unchecked: {[row['text_unchecked'] for row in checked if row['text_unchecked']]}")
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
