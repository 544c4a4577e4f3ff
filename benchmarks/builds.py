"""Whole builds beside their peers: as processes, from an empty cache, on two cores.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.builds [chain tts fbank digits]

It needs `make peers` and 5 GB of temporary space. It exits 1 if the outputs differ or a figure
misses its target. `--search` times each peer's other settings instead, one change at a time.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks import agreement, corpora
from benchmarks.build_peers import Peer, peers_for
from benchmarks.corpora import Corpus
from benchmarks.peers.snacs import export_onnx
from benchmarks.processes import Measured, Report, emptied, speechbuild
from tests.common.seeded_snac import save_seeded_model

HOUR = 3600
TTS = ["resample", "trim", "text", "features"]
FBANK = [{"resample": {"sample_rate": 16000}}, "fbank"]


class Contest(NamedTuple):
    corpus: Corpus
    steps: list[Any]
    #: Tells the peers what to make.
    task: dict[str, str]
    #: The least ratio to the first peer, and the largest share of our time outside the steps.
    target: float
    outside: float | None = None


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


def contests_in(work: Path) -> dict[str, Contest]:
    speech, chain = corpora.varied_speech(work / "speech", 4 * HOUR), whole_chain(work)
    export_onnx(work / "snac")
    with_snac = {"work": "chain", "model": str(work / "snac")}
    return {
        "chain": Contest(speech.first(HOUR / 2), chain, with_snac, 16, outside=0.08),
        "tts": Contest(speech, TTS, {"work": "tts"}, 120),
        "fbank": Contest(speech, FBANK, {"work": "fbank"}, 2.5, outside=0.25),
        "digits": Contest(corpora.digits(work), FBANK, {"work": "fbank"}, 3),
    }


def warm_up(peer: Peer, contest: Contest, folder: Path, settings: dict[str, Any]) -> None:
    """Leave a peer's compiled kernels on disk, and its libraries in memory."""
    peer.run(contest.corpus.part("few", slice(2)), folder, settings)


def hold(name: str, contest: Contest, work: Path, rounds: int, report: Report) -> None:
    peers, ours = peers_for(contest.task["work"]), work / "ours"
    folders = [work / f"peer-{number}" for number in range(len(peers))]
    cold_build(contest.corpus.part("few", slice(2)), contest.steps, ours)
    for peer, folder in zip(peers, folders, strict=True):
        warm_up(peer, contest, folder, peer.fastest | contest.task)
    builds: list[Measured] = []
    times: list[list[float]] = [[] for _ in peers]
    for _ in range(rounds):
        for peer, folder, own in zip(peers, folders, times, strict=True):
            own.append(peer.seconds_for(contest.corpus, folder, peer.fastest | contest.task))
        builds.append(cold_build(contest.corpus, contest.steps, ours))
    build = sorted(builds, key=lambda each: each.seconds)[rounds // 2]
    print(f"\n{name}: {len(contest.corpus.rows):,} clips, {contest.corpus.seconds / 60:.0f} min")
    print(f"  speechbuild: {build.seconds:.1f} s, {json.dumps(build.summary['profile'])}")
    output = Path(build.summary["output"])
    for peer, folder, own in zip(peers, folders, times, strict=True):
        ratios = [seconds / each.seconds for seconds, each in zip(own, builds, strict=True)]
        print(
            f"  {peer.label}: {median(own):,.1f} s, ratio {median(own) / build.seconds:.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f} by round); "
            + _check_agreement(peer, contest, output, folder)
        )
        emptied(folder)
    report.at_least(
        f"{peers[0].label} / ours", median(times[0]) / build.seconds, contest.target, ""
    )
    outside = median(map(share_outside_steps, builds))
    if contest.outside:
        report.at_most("share of our time outside the steps", outside, contest.outside, "")


def _check_agreement(peer: Peer, contest: Contest, ours: Path, theirs: Path) -> str:
    if peer.module == "shar":
        return agreement.with_shar(ours, theirs, contest.corpus.sample_rate)
    return agreement.with_script(ours, theirs, has_exact_pyin=not peer.has_librosa_1)


def search(name: str, contest: Contest, work: Path, rounds: int) -> None:
    """Print the time of each other value of each setting, relative to the recorded settings."""
    for peer in peers_for(contest.task["work"]):
        changes = [{key: value} for key, values in peer.choices.items() for value in values[1:]]
        if not changes:
            continue
        variants = [peer.fastest | contest.task | change for change in [{}, *changes]]
        for settings in variants:
            warm_up(peer, contest, work / "peer", settings)
        times = [
            [peer.seconds_for(contest.corpus, work / "peer", settings) for settings in variants]
            for _ in range(rounds)
        ]
        recorded, *others = map(min, zip(*times, strict=True))
        print(f"{name}, {peer.label}: {recorded:.1f} s with {peer.fastest}")
        for change, seconds in zip(changes, others, strict=True):
            print(f"  {seconds / recorded:.2f} with {change}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="By default, all four.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--search", action="store_true")
    arguments, report = parser.parse_args(), Report()
    # pip compiles an installed package to bytecode, as it has the peers.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with TemporaryDirectory() as work:
        contests = contests_in(Path(work))
        if unknown := set(arguments.names) - contests.keys():
            parser.error(f"{unknown.pop()} is not one of {', '.join(contests)}")
        for name in arguments.names or contests:
            if arguments.search:
                search(name, contests[name], Path(work), arguments.rounds)
            else:
                hold(name, contests[name], Path(work), arguments.rounds, report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
