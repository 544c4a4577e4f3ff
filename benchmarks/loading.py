"""The loader beside Lhotse Shar with DynamicBucketingSampler, on the same fbank features.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.loading

It exits 1 if a figure misses its target.
"""

import json
import random
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import soundfile
import torch
from lhotse import CutSet, Features, MonoCut
from lhotse.dataset import DynamicBucketingSampler
from lhotse.dataset.collation import collate_features
from lhotse.features.io import MemoryRawWriter

import speechbuild
from benchmarks.processes import Report, digits_folder
from tests.common.slow_files import SlowFiles

ROUNDS, LATENCY, SPANS = 3, 0.005, 8000
Padded = tuple[torch.Tensor, torch.Tensor]


class Epoch(NamedTuple):
    samples_per_second: float
    padding: float
    samples: int
    steps: int


def timed(batches: Iterable[Padded]) -> Epoch:
    start, real, padded, samples, steps = time.perf_counter(), 0, 0, 0, 0
    for features, lengths in batches:
        real, padded = real + int(lengths.sum()), padded + features.shape[0] * features.shape[1]
        samples, steps = samples + len(lengths), steps + 1
    return Epoch(samples / (time.perf_counter() - start), 1 - real / padded, samples, steps)


def ours(place: str, **options: Any) -> Iterator[Padded]:
    """From opening the dataset to its last batch."""
    loader = speechbuild.open_dataset(place).loader(fields=["fbank"], **options)
    yield from ((batch["fbank"], batch["fbank_lens"]) for batch in loader)


def lhotses(folder: Path, max_duration: float, buckets: int) -> Iterator[Padded]:
    cuts = CutSet.from_shar(in_dir=folder, shuffle_shards=True)
    sampler = DynamicBucketingSampler(
        cuts, max_duration=max_duration, num_buckets=buckets, shuffle=True
    )
    yield from (collate_features(batch)[:2] for batch in sampler)


def as_cut(sample: dict[str, Any]) -> MonoCut:
    """Uncompressed, which is Lhotse's fastest."""
    fbank, duration = sample["fbank"], len(sample["fbank"]) / 100
    stored: Any = MemoryRawWriter().write("", fbank)
    features = Features(
        "kaldi-fbank", len(fbank), 80, 0.01, 16000, 0, duration, "memory_raw", "", stored
    )
    return MonoCut(sample["key"], 0, duration, 0, features=features)


def spans_of_lj(work: Path) -> Path:
    """Stretches of the LJ clips, from one second to a whole clip."""
    chance, clips = (
        random.Random(0),
        sorted(digits_folder().with_name("ljspeech").glob("wavs/*.wav")),
    )
    seconds = {clip: soundfile.info(clip).duration for clip in clips}
    with open(work / "spans.jsonl", "w") as file:
        for number, clip in enumerate(chance.choices(clips, k=SPANS)):
            duration = chance.uniform(1, seconds[clip])
            span = {"offset": chance.uniform(0, seconds[clip] - duration), "duration": duration}
            print(json.dumps({"id": str(number), "audio_filepath": str(clip), **span}), file=file)
    return work / "spans.jsonl"


def compare(work: Path, name: str, manifest: Path, max_duration: float, report: Report) -> None:
    recipe = {
        "name": name,
        "sources": [{"manifest": {"path": str(manifest)}}],
        "steps": [{"resample": {"sample_rate": 16000}}, "fbank"],
        "shards": {"count": 8, "fields": ["fbank"]},
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    place = speechbuild.build(work / "recipe.yaml", progress=False)["output"]
    data, shar = speechbuild.open_dataset(place), work / name
    shar.mkdir()
    CutSet.from_cuts(map(as_cut, data)).to_shar(shar, {"features": "numpy"}, -(-len(data) // 8))
    print(f"{name}: {len(data):,} samples, in batches of {max_duration:g} s")
    own = partial(ours, max_duration=max_duration)
    for buckets in (10, 30):
        rounds = [
            (timed(own(place, buckets=buckets)), timed(lhotses(shar, max_duration, buckets)))
            for _ in range(ROUNDS)
        ]
        (mine, peer), speeds = (
            rounds[0],
            [median(each[0] for each in side) for side in zip(*rounds, strict=True)],
        )
        if not mine.samples == peer.samples == len(data):
            raise SystemExit(f"the two did other work: {mine}, {peer}")
        detail = f"{speeds[1]:,.0f} / {speeds[0]:,.0f} a second"
        report.at_most(
            f"  {buckets} buckets: Lhotse's speed / ours", speeds[1] / speeds[0], 0.5, detail
        )
        detail = f"{mine.padding:.2%} in {mine.steps} steps / {peer.padding:.2%} in {peer.steps}"
        report.at_most("    our padding / Lhotse's", mine.padding / peer.padding, 1, detail)
    for options in ({"max_duration": max_duration}, {"batch_size": 32}):
        default = timed(ours(place, **options))
        report.at_most(
            f"  Padding with {options}, %", default.padding * 100, 5, f"{default.steps} steps"
        )
    SlowFiles.seconds = LATENCY
    for access, batches in (("random", 5), ("sequential", None)):
        SlowFiles.reads.clear()
        slow = timed(islice(own(f"slow://{place}", access=access), batches))
        print(
            f"  With {LATENCY * 1000:g} ms a read, {access}: {slow.samples_per_second:,.0f} a "
            f"second, {slow.padding:.2%} padding, "
            f"{len(SlowFiles.reads):,} reads for {slow.samples:,}"
        )


def main() -> int:
    warnings.filterwarnings("ignore", module="lhotse")
    torch.set_num_threads(1)
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        compare(work, "digits", digits_folder() / "manifest.jsonl", 20, report)
        compare(work, "spans", spans_of_lj(work), 200, report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
