"""Augmented fbank batches beside Lhotse's on-the-fly mixing, at the fastest settings found for it.

    SPEECHBUILD_CORPORA=/data/corpora python -m benchmarks.augmenting

It exits 1 if a figure misses its target.
"""

import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import soundfile
import torch

import speechbuild
from benchmarks.loading import spans_of_lj
from benchmarks.peers.mixing import CHOICES, RATE, SNR_DB, LhotseBatches, Workload, write_cuts
from benchmarks.processes import Report, digits_folder

ROUNDS, CLIPS, SEARCH_SHARE = 3, 400, 0.5
WORKLOADS = {
    "noise on every clip": Workload(noise=1),
    "noise on half, SpecAugment": Workload(noise=0.5, spec_augment=True),
    "reverberation and noise on half": Workload(noise=0.5, reverb=0.5),
}
Batch = dict[str, Any]


def write_sounds(work: Path) -> None:
    """Write noise as MUSAN has it, in 16 kHz WAV files of half a minute, and one room."""
    source = digits_folder().with_name("noise")
    samples, rate = soundfile.read(source / "noise_freesound_573577.wav", dtype="float32")
    (work / "noise").mkdir()
    for number in range(40):
        played = speechbuild.Audio(samples, rate + 300 * number).resampled(RATE).samples
        soundfile.write(work / f"noise/{number}.wav", np.resize(played, 30 * RATE), RATE)
    (work / "room.wav").write_bytes((source / "rir_sim_1ch.wav").read_bytes())


def build(work: Path, name: str, manifest: Path) -> speechbuild.Dataset:
    rows = [json.loads(line) for line in manifest.read_text().splitlines()]
    with open(work / f"{name}.jsonl", "w") as file:
        for row in rows[:: len(rows) // CLIPS]:
            path = str(manifest.parent / row["audio_filepath"])
            print(json.dumps(row | {"audio_filepath": path}), file=file)
    recipe = {
        "name": name,
        "sources": [{"manifest": {"path": f"{name}.jsonl"}}],
        "steps": [{"resample": {"sample_rate": RATE}}, "fbank"],
        "report": False,
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    summary = speechbuild.build(work / "recipe.yaml", workers=1, progress=False)
    return speechbuild.open_dataset(summary["output"], "train")


def augment_for(workload: Workload, work: Path) -> list[Any]:
    augment: list[Any] = []
    if workload.reverb:
        augment.append({"reverb": {"path": work / "room.wav", "probability": workload.reverb}})
    noise = {"path": work / "noise", "snr_db": SNR_DB, "probability": workload.noise}
    augment.append({"noise": noise})
    if workload.spec_augment:
        augment.append("spec_augment")
    return augment


def time_in_turns(sides: Sequence[Iterable[Batch]]) -> list[float]:
    """Return the seconds of each side's epoch. They take turns by batch, since machines drift."""
    iterators, seconds = list(map(iter, sides)), [0.0] * len(sides)
    while True:
        frames = set()
        for number, iterator in enumerate(iterators):
            start = time.perf_counter()
            batch = next(iterator, None)
            seconds[number] += time.perf_counter() - start
            frames.add(batch and int(batch["fbank_lens"].sum()))
        if len(frames) > 1:
            raise SystemExit(f"the sides made other numbers of frames: {frames}")
        if frames == {None}:
            return seconds


def search(make: Callable[[dict[str, Any]], Iterable[Batch]]) -> dict[str, Any]:
    """Return Lhotse's fastest settings, by trying each value of each setting in turn."""
    best = {name: values[0] for name, values in CHOICES.items()}
    time_in_turns([make(best | {"extractor": each}) for each in CHOICES["extractor"]])
    for name, values in CHOICES.items():
        seconds = np.array(time_in_turns([make(best | {name: value}) for value in values]))
        best[name] = values[seconds.argmin()]
        ratios = zip(values, seconds / seconds.min(), strict=True)
        print(f"  Lhotse's time by {name}:", ", ".join(f"{a} {b:.2f}" for a, b in ratios))
    return best


def check_work(side: str, batch: Batch, data: speechbuild.Dataset, scale: float) -> None:
    """Exit unless each clip has noise at about the ratio, and the fbank of that mixture."""
    from torchaudio.compliance.kaldi import fbank

    for row, key in enumerate(batch["key"]):
        clean = data[key]["audio"]
        noisy = batch["audio"][row, : len(clean)]
        ratio = 10 * np.log10(np.var(clean) / np.var(noisy.numpy() - clean))
        expected = fbank(noisy[None] * scale, num_mel_bins=80, snip_edges=False)
        error = (batch["fbank"][row, : len(expected)] - expected).abs().median()
        # Lhotse leaves a clip's last 50 ms without noise.
        if not SNR_DB[0] - 3 < ratio < SNR_DB[1] + 3 or error > 1e-3:
            raise SystemExit(f"{side} did other work: {ratio:.1f} dB, an error of {error:.2g}")


def compare(work: Path, name: str, manifest: Path, max_duration: float, report: Report) -> None:
    data = build(work, name, manifest)
    audio_seconds = data.info["splits"]["train"]["duration"]
    print(f"{name}: {len(data):,} clips, {audio_seconds:,.0f} s, batches of {max_duration:g} s")
    loader = partial(data.loader, max_duration=max_duration)
    # Lhotse gets our batches ready made, and so spends nothing on a sampler.
    keys = [batch["key"] for batch in loader(fields=["key"])]
    cuts = write_cuts(data, work / f"{name}-cuts")
    lhotses = partial(LhotseBatches, cuts, work / "noise", work / "room.wav")
    mixing = Workload(noise=1)
    best = search(partial(lhotses, keys[: round(len(keys) * SEARCH_SHARE)], mixing))

    mixed = loader(fields=["key", "audio", "fbank"], augment=augment_for(mixing, work))
    check_work("speechbuild", next(iter(mixed)), data, scale=32768)
    check_work("Lhotse", lhotses(keys, mixing, best, return_audio=True)[0], data, scale=1)

    for title, workload in WORKLOADS.items():
        ours = loader(fields=["fbank"], augment=augment_for(workload, work))
        peer = lhotses(keys, workload, best)
        rounds = [time_in_turns([ours, peer]) for _ in range(ROUNDS)]
        own, other = map(median, zip(*rounds, strict=True))
        detail = f"{audio_seconds / own:,.0f} / {audio_seconds / other:,.0f} s of audio a second"
        # The target is for mixing. Both sides spend most of a reverberation in a library's FFT.
        target = 1 if workload.reverb else 2
        report.at_least(f"  {title}: ours / Lhotse", other / own, target, detail)


def main() -> int:
    warnings.filterwarnings("ignore", module="lhotse")
    torch.set_num_threads(1)
    report = Report()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_sounds(work)
        compare(work, "digits", digits_folder() / "manifest.jsonl", 20, report)
        compare(work, "sentences", spans_of_lj(work), 100, report)
    return report.exit_status


if __name__ == "__main__":
    sys.exit(main())
