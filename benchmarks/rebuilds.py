"""Small rebuilds of the whole chain on the 3,000 digits, beside `python -c "import torch"`.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.rebuilds

It exits 1 if a ratio is over its target.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.processes import Report, digits_folder, expect_work, files_in, python, speechbuild
from tests.common.seeded_snac import save_seeded_model


def write_project(work: Path, digits: Path) -> Path:
    speech = min(Path(__file__).parent.parent.glob("recipes/demo/audio/*.flac"))
    model = save_seeded_model(work / "snac", "24khz", speech)
    (work / "manifest.jsonl").write_text((digits / "manifest.jsonl").read_text())
    recipe = {
        "name": "digits",
        "sources": [{"manifest": {"path": "manifest.jsonl", "audio_root": str(digits)}}],
        "steps": ["resample", "trim", "text", "features", {"snac": {"model": str(model)}}, "fbank"],
        "validate": ["rnnt"],
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    return work / "recipe.yaml"


def edit_transcript(manifest: Path, number: int) -> None:
    rows = list(map(json.loads, manifest.read_text().splitlines()))
    rows[number]["text"] += f" {chr(ord('À') + number)}"
    manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))


def measure(work: Path, rounds: int) -> int:
    recipe, report = write_project(work, digits_folder()), Report()
    cold = speechbuild("build", recipe)
    print(f"{cold.summary['kept']:,} utterances, built from nothing in {cold.seconds:.0f} s")
    cache, shards = (sum(files_in(work / "build" / each)) for each in ("cache", "digits/shards"))
    report.at_most(
        "cache / shards", cache / shards, 2, f"{cache / 1e6:.0f} / {shards / 1e6:.0f} MB"
    )
    imports, idle, edited = [], [], []
    for _ in range(rounds):
        imports.append(python("-c", "import torch").seconds)
        expect_work(measured := speechbuild("build", recipe))
        idle.append(measured.seconds)
    for number in range(rounds):
        imports.append(python("-c", "import torch").seconds)
        edit_transcript(work / "manifest.jsonl", number)
        expect_work(measured := speechbuild("build", recipe, "--set=validate=[]"), shards=1, text=1)
        edited.append(measured.seconds)
    for name, ours, peer, target in (
        ("nothing to do", median(idle), median(imports[:rounds]), 0.5),
        ("one transcript edited", median(edited), median(imports[rounds:]), 2),
    ):
        report.at_most(f"{name} / import torch", ours / peer, target, f"{ours:.2f} / {peer:.2f} s")
    return report.exit_status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    with TemporaryDirectory() as work:
        return measure(Path(work), arguments.rounds)


if __name__ == "__main__":
    sys.exit(main())
