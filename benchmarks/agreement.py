"""Whether a peer made the dataset that speechbuild made. Each raises SystemExit if it did not."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.ipc
import soundfile
import webdataset

import speechbuild
from tests.common.parity import MIN_AGREEMENT, TOLERANCES, Parity

# Lhotse's samples end at 1, and Kaldi's at 32768.
_KALDI_SCALE = 2 * np.log(32768)
# Lhotse has its own resampler, which differs from soxr near the lower Nyquist frequency. These
# bounds only show that it did the same work: `parity` holds speechbuild to the references.
_SHARED_BAND, _MAX_MEDIAN_ERROR, _MIN_CORRELATION = 0.7, 0.01, 0.9
# These too only show that a script did the same work. The bins are those under 2.8 kHz.
_LOW_BINS, _MAX_ROUNDING_ERROR, _MIN_APPROXIMATE_AGREEMENT = 50, 0.05, 0.95


def with_script(ours: Path, theirs: Path, has_exact_pyin: bool) -> str:
    dataset, parity = speechbuild.open_dataset(ours), Parity()
    for name, files in _samples_in(theirs):
        own = dataset[name]
        peer = {each[:-4]: np.load(io.BytesIO(files[each])) for each in files if ".npy" in each}
        samples, _ = soundfile.read(io.BytesIO(files["flac"]), dtype="float32")
        if "pitch" in peer:
            parity.add_errors("audio", (own["audio"] - samples) * 32768)
            parity.add_errors("energy", own["energy"] / peer["energy"] - 1)
            for field in peer.keys() & {"log_mel", "fbank"}:
                parity.add_errors(field, own[field] - peer[field])
            parity.add_matches("pitch", np.isclose(own["pitch"], peer["pitch"], rtol=1e-6))
        else:
            # The script resampled, and took the features of samples that it had not yet rounded.
            error = np.median(np.abs(own["fbank"] - peer["fbank"])[:, :_LOW_BINS])
            parity.add_matches("fbank", np.asarray(error <= _MAX_ROUNDING_ERROR))
            correlation = np.corrcoef(own["audio"], samples)[0, 1]
            parity.add_matches("audio", np.asarray(correlation >= _MIN_CORRELATION))
        if "snac" in peer:
            parity.add_matches("snac", own["snac"] == peer["snac"])
        parity.clips += 1
    least = dict.fromkeys(parity.total, MIN_AGREEMENT)
    if not has_exact_pyin:
        least["pitch"] = _MIN_APPROXIMATE_AGREEMENT
    if (
        not parity.clips
        or any(not error <= TOLERANCES[name] for name, error in parity.worst.items())
        or any(parity.same[name] < least[name] * total for name, total in parity.total.items())
    ):
        raise SystemExit(f"the script's dataset differs: {parity}")
    same = (f"{name} {parity.same[name]:,} of {total:,}" for name, total in parity.total.items())
    return f"{parity.clips:,} clips agree; {', '.join(same)}"


def _samples_in(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the id and the files of each sample in a folder's tars or Arrow files."""
    for shard in folder.glob("*.tar"):
        for sample in webdataset.WebDataset(str(shard), shardshuffle=False):
            yield sample["__key__"], sample
    for table in folder.glob("*.arrow"):
        for batch in pyarrow.ipc.open_stream(table):
            yield from ((row["id"], row) for row in batch.to_pylist())


def with_shar(ours: Path, theirs: Path, source_rate: int) -> str:
    from lhotse import CutSet

    dataset = speechbuild.open_dataset(ours)
    numbers = {name: at for at, name in enumerate(dataset.index["id"].to_pylist())}
    top = _SHARED_BAND * min(source_rate, 16000) / 2
    bins = int(80 * np.log1p(top / 700) / np.log1p(8000 / 700))
    errors, correlations = [], []
    for cut in CutSet.from_shar(in_dir=theirs / "shar"):
        own = dataset[numbers.pop(cut.id)]
        audio, fbank = cut.load_audio()[0], cut.load_features() + _KALDI_SCALE
        # The two round a resampled length differently.
        samples, frames = min(len(audio), len(own["audio"])), min(len(fbank), len(own["fbank"]))
        if max(len(audio), len(own["audio"])) > samples + 1:
            raise SystemExit(f"Lhotse's {cut.id} has another length")
        correlations.append(np.corrcoef(audio[:samples], own["audio"][:samples])[0, 1])
        errors.append(np.median(np.abs(fbank[:frames, :bins] - own["fbank"][:frames, :bins])))
    error, correlation = np.median(errors), min(correlations)
    found = f"median fbank error {error:.2g}, audio correlated by {correlation:.3f} or more"
    if numbers or not (error <= _MAX_MEDIAN_ERROR and correlation >= _MIN_CORRELATION):
        raise SystemExit(f"Lhotse's dataset differs: {len(numbers)} clips are missing; {found}")
    return f"{len(errors):,} clips; {found}"
