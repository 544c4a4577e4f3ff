"""The `rnnt` check's probe: on the digits with 60 wrong transcripts, and on the 32 LJ clips.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.wrong_transcripts [--device cuda]

It exits 1 if a figure misses its target.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.processes import Measured, Report, digits_folder, speechbuild
from tests.common.wrong_transcripts import spoil

WRONG, WORST = 60, 90


def probe(work: Path, name: str, source: dict[str, Any], device: str) -> Measured:
    steps = [{"resample": {"sample_rate": 16000}}, "trim", "text", "fbank"]
    recipe = work / f"{name}.yaml"
    recipe.write_text(json.dumps({"name": name, "sources": [source], "steps": steps}))
    output = speechbuild("build", recipe, "--device", device).summary["output"]
    measured = speechbuild("validate", output, "--set", "rnnt.probe=true", "--device", device)
    print(f"{name}: {measured.summary['rnnt']['summary']}\n  {measured.summary['rnnt']['probe']}")
    return measured


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=0, help="Chooses the wrong transcripts.")
    arguments = parser.parse_args()
    digits, report = digits_folder(), Report()
    rows = [json.loads(line) for line in (digits / "manifest.jsonl").read_text().splitlines()]
    wrong = spoil(rows, WRONG, arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "spoilt.jsonl").write_text("\n".join(map(json.dumps, rows)))
        source = {"manifest": {"path": "spoilt.jsonl", "audio_root": str(digits)}}
        measured = probe(work, "digits", source, arguments.device)
        worst = {suspect["id"] for suspect in measured.summary["rnnt"]["suspects"][:WORST]}
        report.at_most(f"Wrong, and not among the {WORST} worst", len(wrong - worst), 6, "")
        report.at_most("Seconds for the whole command", measured.seconds, 180, "")
        source = {"ljspeech": {"path": str(digits.with_name("ljspeech"))}}
        accused = probe(work, "ljspeech", source, arguments.device).summary["rnnt"]["suspects"]
        report.at_most("LJ clips accused", len(accused), 0, "")
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
