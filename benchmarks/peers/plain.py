"""The script that people write: two processes on librosa, torchaudio, snac and webdataset.

    python -m benchmarks.peers.plain MANIFEST OUTPUT [SNAC_FOLDER]

Without a model it makes neither SNAC codes nor fbank. It prints the seconds that each process
spent on its clips, once its libraries had warmed up.
"""

import io
import json
import multiprocessing
import sys
import time
from pathlib import Path
from typing import Any

import librosa
import numpy as np
import soundfile
import torch
import webdataset

from tests.common import references

RATE, PROCESSES = 22050, 2


def fields_of(path: Path, model: Any, duration: float | None = None) -> dict[str, Any]:
    samples, _ = librosa.load(path, sr=RATE, duration=duration)
    samples, _ = librosa.effects.trim(samples)
    flac = io.BytesIO()
    soundfile.write(flac, samples, RATE, "PCM_16", format="FLAC")
    fields: dict[str, Any] = {"flac": flac.getvalue()}
    fields["log_mel.npy"], fields["energy.npy"] = references.log_mel_and_energy(samples, RATE)
    pitch = references.pyin(samples, RATE)
    fields |= dict(zip(("pitch.npy", "voiced_mask.npy", "p_voiced.npy"), pitch, strict=True))
    if model:
        codes = references.snac_codes(
            model, references.resample(samples, RATE, model.sampling_rate)
        )
        fields["snac.npy"] = references.snac_frames(codes)
        fields["fbank.npy"] = references.fbank(references.resample(samples, RATE, 16000))
    return fields


def write_shard(manifest: Path, output: Path, snac_folder: str | None, number: int) -> float:
    torch.set_num_threads(1)
    model = None
    if snac_folder:
        from snac import SNAC

        model = SNAC.from_pretrained(snac_folder)
    rows = list(map(json.loads, manifest.read_text().splitlines()))[number::PROCESSES]
    fields_of(manifest.parent / rows[0]["audio_filepath"], model, duration=0.5)
    start = time.perf_counter()
    with webdataset.TarWriter(str(output / f"{number}.tar")) as shard:
        for row in rows:
            tokens = np.array(list(map(ord, row["text"])))
            sample = {"__key__": row["id"], "txt": row["text"], "text_tokens.npy": tokens}
            shard.write(sample | fields_of(manifest.parent / row["audio_filepath"], model))
    return time.perf_counter() - start


def main(manifest: str, output: str, snac_folder: str | None = None) -> None:
    shares = [(Path(manifest), Path(output), snac_folder, number) for number in range(PROCESSES)]
    with multiprocessing.get_context("fork").Pool(PROCESSES) as pool:
        print(json.dumps(pool.starmap(write_shard, shares, chunksize=1)))


if __name__ == "__main__":
    main(*sys.argv[1:])
