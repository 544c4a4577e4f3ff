"""Whole builds beside their peers: as processes, from an empty cache, with two workers each.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.builds [chain tts fbank digits]

It needs 5 GB of temporary space, and exits 1 if the outputs differ or a ratio is under its target.
"""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks import agreement, corpora
from benchmarks.corpora import Corpus
from benchmarks.processes import Measured, Report, python, speechbuild
from speechbuild.execution.process import REUSE_MEMORY
from tests.common.seeded_snac import save_seeded_model

HOUR = 3600
TTS = ["resample", "trim", "text", "features"]
FBANK = [{"resample": {"sample_rate": 16000}}, "fbank"]
#: The script would take hours over all the clips.
SCRIPT_SAMPLE = 16


@dataclass
class Contest:
    corpus: Corpus
    steps: list[Any]
    #: Given a corpus and a new folder. Gives its seconds.
    peer: Callable[[Corpus, Path], float]
    #: Given the two outputs.
    compare: Callable[[Path, Path], str]
    target: float


def whole_chain(work: Path) -> list[Any]:
    model = work / "snac"
    if not model.exists():
        save_seeded_model(model, "24khz", corpora.ljspeech_folder() / "wavs" / "LJ001-0002.wav")
    return [*TTS, {"snac": {"model": str(model)}}, "fbank"]


def cold_build(
    corpus: Corpus, steps: list[Any], folder: Path, workers: int = 2, memory: bool = False
) -> Measured:
    source = {"manifest": {"path": str(corpus.manifest)}}
    (emptied(folder) / "recipe.yaml").write_text(
        json.dumps({"name": "corpus", "sources": [source], "steps": steps})
    )
    options = [f"--workers={workers}", "--device=cpu", "--profile"]
    measured = speechbuild("build", folder / "recipe.yaml", *options, memory=memory)
    summary = measured.summary
    if {each["computed"] for each in summary["steps"].values()} != {len(corpus.rows)}:
        raise SystemExit(f"not every clip went through every step: {summary}")
    return measured


def share_outside_steps(build: Measured) -> float:
    """Of the whole command's time. A step's setup counts as part of the step."""
    profile = build.summary["profile"]
    in_steps: float = sum(profile["steps"].values()) + sum(profile["setup"].values())
    return 1 - in_steps / build.seconds


def emptied(folder: Path) -> Path:
    """Also writes out what the last command left, so that the next does not pay for it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.sync()
    return folder


def run_script(corpus: Corpus, folder: Path, *model: Path) -> float:
    """On a sample: its start-up, and the rest scaled as if its processes ended together."""
    sample = corpus.part("sample", slice(SCRIPT_SAMPLE))
    measured = python("-m", "benchmarks.peers.plain", sample.manifest, folder, *model)
    loops: list[float] = measured.summary
    return measured.seconds - max(loops) + mean(loops) * corpus.seconds / sample.seconds


def run_lhotse(corpus: Corpus, folder: Path) -> float:
    """With the settings of malloc that our workers have."""
    with patch.dict(os.environ, REUSE_MEMORY):
        return python("-m", "benchmarks.peers.shar", corpus.manifest, folder).seconds


def contests_in(work: Path) -> dict[str, Contest]:
    speech = corpora.varied_speech(work / "speech", 4 * HOUR)
    with_snac = lambda corpus, folder: run_script(corpus, folder, work / "snac")  # noqa: E731
    script, shar = agreement.with_script, agreement.with_shar
    return {
        "chain": Contest(speech.first(HOUR / 2), whole_chain(work), with_snac, script, 12),
        "tts": Contest(speech, TTS, run_script, script, 80),
        "fbank": Contest(speech, FBANK, run_lhotse, partial(shar, source_rate=22050), 2.5),
        "digits": Contest(
            corpora.digits(work), FBANK, run_lhotse, partial(shar, source_rate=8000), 3
        ),
    }


def hold(name: str, contest: Contest, work: Path, rounds: int, report: Report) -> None:
    ours, theirs = work / "ours", work / "theirs"
    # This leaves compiled kernels on disk, and the libraries in memory.
    few = contest.corpus.part("few", slice(2))
    cold_build(few, contest.steps, ours)
    contest.peer(few, emptied(theirs))
    builds, peer_times = [], []
    for _ in range(rounds):
        peer_times.append(contest.peer(contest.corpus, emptied(theirs)))
        builds.append(cold_build(contest.corpus, contest.steps, ours))
    own, peer = median(each.seconds for each in builds), median(peer_times)
    detail = f"{peer:,.1f} / {own:.1f} s, for {contest.corpus.seconds / 60:.0f} minutes"
    report.at_least(f"{name}: peer / ours", peer / own, contest.target, detail)
    outside = median(map(share_outside_steps, builds))
    print(f"  outside the steps: {outside:.1%}")
    print("  agreement:", contest.compare(Path(builds[-1].summary["output"]), theirs))
    print("  profile:", json.dumps(builds[-1].summary["profile"]), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="By default, all four.")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, report = parser.parse_args(), Report()
    # pip compiles an installed package to bytecode, as it has the peers.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with TemporaryDirectory() as work:
        contests = contests_in(Path(work))
        if unknown := set(arguments.names) - contests.keys():
            parser.error(f"{unknown.pop()} is not one of {', '.join(contests)}")
        for name in arguments.names or contests:
            hold(name, contests[name], Path(work), arguments.rounds, report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
