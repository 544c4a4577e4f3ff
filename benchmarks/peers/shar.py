"""Lhotse's way to 16 kHz FLAC and fbank in shards, with two jobs.

python -m benchmarks.peers.shar MANIFEST OUTPUT

These are its fastest settings: one thread in each process, one audio back end, features that are
not compressed, and forked jobs. Its own jobs for features are spawned, and import torch again.
"""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

JOBS, CUTS_PER_SHARD = 2, 500


def main(manifest: Path, output: Path) -> None:
    # The jobs inherit this. Otherwise each starts a thread for every core.
    os.environ["OMP_NUM_THREADS"] = "1"
    os.environ["LHOTSE_AUDIO_BACKEND"] = "LibsndfileBackend"
    from lhotse import CutSet, Fbank, FbankConfig, NumpyFilesWriter, Recording, SupervisionSegment

    cuts = []
    for row in map(json.loads, manifest.read_text().splitlines()):
        cut = Recording.from_file(manifest.parent / row["audio_filepath"], row["id"]).to_cut()
        cut.supervisions = [SupervisionSegment(cut.id, cut.id, 0, cut.duration, text=row["text"])]
        cuts.append(cut)
    (output / "shar").mkdir(parents=True)
    # Lhotse's filters end 400 Hz lower than Kaldi's, unless told otherwise.
    extractor = Fbank(FbankConfig(num_mel_bins=80, high_freq=0))
    resampled = CutSet.from_cuts(cuts).resample(16000)
    with ProcessPoolExecutor(JOBS, multiprocessing.get_context("fork")) as executor:
        with_features = resampled.compute_and_store_features(
            extractor,
            output / "features",
            num_jobs=JOBS,
            storage_type=NumpyFilesWriter,
            executor=executor,
            progress_bar=False,
        )
    fields = {"recording": "flac", "features": "numpy"}
    with_features.to_shar(output / "shar", fields, shard_size=CUTS_PER_SHARD, num_jobs=JOBS)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
