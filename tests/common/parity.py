"""Builds the whole chain, and compares every field in the shards with its outside reference."""

import io
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import soundfile
import webdataset
from numpy.typing import NDArray
from snac import SNAC

import speechbuild
from tests.common import references

SAMPLE_RATE = 22050
#: The largest error allowed: in steps of 16 bits, in natural logs, or relative for energy.
TOLERANCES = {
    "audio": 1,
    "log_mel": 2e-3,
    "energy": 1e-4,
    "fbank": 2e-3,
    "fbank, Kaldi's own": 2e-3,
}
MIN_AGREEMENT = 0.999
#: A corpus's source in a recipe, its path, and the folder that its ids are relative to.
CORPORA = {"ljspeech": ("ljspeech", ".", "wavs"), "digits": ("manifest", "manifest.jsonl", ".")}


@dataclass
class Parity:
    clips: int = 0
    worst: dict[str, float] = field(default_factory=dict)
    same: Counter[str] = field(default_factory=Counter)
    total: Counter[str] = field(default_factory=Counter)
    codes: set[int] = field(default_factory=set)

    def add_errors(self, name: str, errors: NDArray[Any]) -> None:
        self.worst[name] = float(np.max(np.abs(errors), initial=self.worst.get(name, 0)))

    def add_matches(self, name: str, matches: NDArray[np.bool]) -> None:
        self.same[name] += int(matches.sum())
        self.total[name] += matches.size

    def failures(self) -> list[str]:
        return [name for name, limit in TOLERANCES.items() if not self.worst[name] <= limit] + [
            name for name, total in self.total.items() if self.same[name] < MIN_AGREEMENT * total
        ]


def measure(
    corpus: Path, model: Path, work: Path, limit: int | None = None, device: str = "cpu"
) -> Parity:
    kind, path, audio_root = CORPORA[corpus.name]
    snac = {"snac": {"model": str(model)}}
    recipe = {
        "name": corpus.name,
        "sources": [{kind: {"path": str(corpus / path)}}],
        "steps": ["resample", "trim", "text", "features", snac, "fbank"],
        "validate": ["rnnt"],
    }
    (work / "recipe.yaml").write_text(json.dumps(recipe))
    summary = speechbuild.build(work / "recipe.yaml", limit=limit, device=device)
    shards = [str(shard) for shard in Path(summary["output"], "shards").iterdir()]
    upstream = SNAC.from_pretrained(str(model))
    parity = Parity()
    for sample in webdataset.WebDataset(shards, shardshuffle=False).decode():
        shipped, _ = soundfile.read(io.BytesIO(sample["flac"]), dtype="float32")
        _compare_audio(parity, shipped, corpus / audio_root / f"{sample['json']['id']}.wav")
        _compare_features(parity, shipped, sample, device)
        at_rate = references.resample(shipped, SAMPLE_RATE, upstream.sampling_rate)
        frames = references.snac_frames(references.snac_codes(upstream, at_rate))
        parity.add_matches("snac", sample["snac.npy"] == frames)
        parity.codes.update(frames.ravel().tolist())
        parity.clips += 1
    return parity


def _compare_audio(parity: Parity, shipped: NDArray[np.float32], original: Path) -> None:
    samples, rate = soundfile.read(original, dtype="float32")
    steps = references.resample(samples, rate, SAMPLE_RATE).astype(np.float64) * 32768
    steps /= max(1, steps.max() / 32767, steps.min() / -32768)
    _, (start, stop) = librosa.effects.trim((np.rint(steps) / 32768).astype(np.float32))
    # A different cut has a different length, or else a large error.
    parity.add_errors("audio", shipped * 32768 - steps[start:stop])


def _compare_features(
    parity: Parity, shipped: NDArray[np.float32], sample: dict[str, Any], device: str
) -> None:
    log_mel, energy = references.log_mel_and_energy(shipped, SAMPLE_RATE)
    parity.add_errors("log_mel", sample["log_mel.npy"] - log_mel)
    parity.add_errors("energy", sample["energy.npy"] / energy - 1)
    pitch, voiced, p_voiced = references.pyin(shipped, SAMPLE_RATE)
    same_bin = np.isclose(sample["pitch.npy"], pitch, rtol=1e-6)
    parity.add_matches("pitch and voicing", same_bin & (sample["voiced_mask.npy"] == voiced))
    parity.add_matches("p_voiced", np.isclose(sample["p_voiced.npy"], p_voiced, rtol=0, atol=1e-6))
    at_16k = references.resample(shipped, SAMPLE_RATE, 16000)
    native = references.native_fbank(at_16k)
    audible = references.above_noise_floor(native)
    # Below the noise floor only torchaudio's own FFT, the CPU's, rounds as torchaudio does.
    errors = sample["fbank.npy"] - references.fbank(at_16k)
    parity.add_errors("fbank", errors if device == "cpu" else errors[audible])
    parity.add_errors("fbank, Kaldi's own", (sample["fbank.npy"] - native)[audible])
