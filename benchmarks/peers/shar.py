"""Lhotse's way to 16 kHz FLAC and fbank in shards.

python -m benchmarks.peers.shar MANIFEST OUTPUT SETTINGS_JSON
"""

import json
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import lhotse
from lhotse import CutSet, Recording, SupervisionSegment

CUTS_PER_SHARD = 500


def add_features(cuts: CutSet, folder: Path, settings: dict[str, Any]) -> CutSet:
    # Lhotse's filters end 400 Hz lower than Kaldi's, unless told otherwise.
    if settings["extractor"] == "TorchaudioFbank":
        extractor = lhotse.TorchaudioFbank(lhotse.TorchaudioFbankConfig(high_freq=0))
    else:
        extractor = lhotse.Fbank(lhotse.FbankConfig(num_mel_bins=80, high_freq=0))
    writer, jobs = getattr(lhotse, settings["writer"]), settings["processes"]
    if settings["extractor"] == "Fbank by batch":
        return cuts.compute_and_store_features_batch(
            extractor, folder, batch_duration=100, num_workers=jobs, storage_type=writer
        )
    with ProcessPoolExecutor(jobs, multiprocessing.get_context(settings["start"])) as executor:
        return cuts.compute_and_store_features(
            extractor,
            folder,
            num_jobs=jobs,
            storage_type=writer,
            executor=executor,
            progress_bar=False,
        )


def main(manifest: Path, output: Path, settings: dict[str, Any]) -> None:
    lhotse.set_current_audio_backend(settings["backend"])
    cuts = []
    for row in map(json.loads, manifest.read_text().splitlines()):
        cut = Recording.from_file(manifest.parent / row["audio_filepath"], row["id"]).to_cut()
        cut.supervisions = [SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=row["text"])]
        cuts.append(cut)
    (output / "shar").mkdir(parents=True)
    add_features(CutSet.from_cuts(cuts).resample(16000), output / "features", settings).to_shar(
        output / "shar",
        {"recording": "flac", "features": "numpy"},
        shard_size=CUTS_PER_SHARD,
        num_jobs=settings["processes"],
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), json.loads(sys.argv[3]))
