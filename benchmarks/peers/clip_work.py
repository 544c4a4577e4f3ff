"""What a script does with each clip, on librosa, torchaudio and snac."""

import io
import json
from functools import cache
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import soundfile
import soxr
import torch
from numpy.typing import NDArray

from tests.common import references

Samples = NDArray[np.float32]
Settings = dict[str, Any]

TTS_RATE, FBANK_RATE, SNAC_RATE = 22050, 16000, 24000


def read_rows(manifest: Path) -> list[dict[str, Any]]:
    """Return a manifest's rows, with their `id`, `text` and whole `path`."""
    rows = map(json.loads, manifest.read_text().splitlines())
    return [
        {"id": row["id"], "text": row["text"], "path": str(manifest.parent / row["audio_filepath"])}
        for row in rows
    ]


def default_pyin(samples: Samples) -> tuple[NDArray[Any], ...]:
    """Return pYIN by the installed librosa's own search, which from 1.0 on is approximate."""
    low, high = map(float, librosa.note_to_hz(["C2", "C7"]))
    return librosa.pyin(
        samples, sr=TTS_RATE, fmin=low, fmax=high, frame_length=1024, hop_length=256, fill_na=0
    )


def members_of(row: dict[str, Any], settings: Settings) -> dict[str, bytes]:
    """Return the files of a row's sample. `work` in the settings is `chain`, `tts` or `fbank`."""
    torch.set_num_threads(settings["threads"])
    work = settings["work"]
    rate = FBANK_RATE if work == "fbank" else TTS_RATE
    samples, arrays = _load(row["path"], rate, settings["reader"]), {}
    if work != "fbank":
        samples, _ = librosa.effects.trim(samples)
        arrays["text_tokens"] = np.array(list(map(ord, row["text"])))
        arrays["log_mel"], arrays["energy"] = references.log_mel_and_energy(samples, rate)
        arrays["pitch"], arrays["voiced_mask"], arrays["p_voiced"] = default_pyin(samples)
    if work == "chain":
        encode = _encoder(settings["snac"], settings["model"], settings["threads"])
        arrays["snac"] = references.snac_frames(encode(_resample(samples, rate, SNAC_RATE)))
    if work != "tts":
        fbank = references.fbank if settings["fbank"] == "torchaudio" else references.native_fbank
        arrays["fbank"] = fbank(_resample(samples, rate, FBANK_RATE))
    files = {"flac": io.BytesIO()} | {f"{name}.npy": io.BytesIO() for name in arrays}
    soundfile.write(files["flac"], samples, rate, "PCM_16", format="FLAC")
    for name, array in arrays.items():
        np.save(files[f"{name}.npy"], array)
    return {name: file.getvalue() for name, file in files.items()} | {"txt": row["text"].encode()}


def _load(path: str, rate: int, reader: str) -> Samples:
    if reader == "librosa":
        return librosa.load(path, sr=rate)[0]
    samples, own_rate = soundfile.read(path, dtype="float32")
    return _resample(samples, own_rate, rate)


def _resample(samples: Samples, rate: int, target: int) -> Samples:
    """Do what `librosa.resample` does, without the second that its import takes."""
    if rate == target:
        return samples
    out = np.zeros(-(-len(samples) * target // rate), np.float32)
    resampled = soxr.resample(samples, rate, target)[: len(out)]
    out[: len(resampled)] = resampled
    return out


@cache
def _encoder(engine: str, model: str, threads: int) -> Any:
    from benchmarks.peers.snacs import load_encoder

    return load_encoder(engine, Path(model), threads)
