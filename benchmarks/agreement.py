"""Whether a peer made the dataset that speechbuild made. Each raises SystemExit if it did not."""

import io
from pathlib import Path

import numpy as np
import soundfile
import webdataset

import speechbuild
from tests.common.parity import MIN_AGREEMENT, TOLERANCES, Parity

# Lhotse's samples end at 1, and Kaldi's at 32768.
_KALDI_SCALE = 2 * np.log(32768)
# Lhotse has its own resampler, which differs from soxr near the lower Nyquist frequency. These
# bounds only show that it did the same work: `parity` holds speechbuild to the references.
_SHARED_BAND, _MAX_MEDIAN_ERROR, _MIN_CORRELATION = 0.7, 0.01, 0.9


def with_script(ours: Path, theirs: Path) -> str:
    dataset = speechbuild.open_dataset(ours)
    numbers = {name: at for at, name in enumerate(dataset.index["id"].to_pylist())}
    parity = Parity()
    shards = list(map(str, theirs.glob("*.tar")))
    for peer in webdataset.WebDataset(shards, shardshuffle=False).decode():
        own = dataset[numbers[peer["__key__"]]]
        samples, _ = soundfile.read(io.BytesIO(peer["flac"]), dtype="float32")
        parity.add_errors("audio", (own["audio"] - samples) * 32768)
        parity.add_errors("energy", own["energy"] / peer["energy.npy"] - 1)
        for field in own.keys() & {"log_mel", "fbank"}:
            parity.add_errors(field, own[field] - peer[f"{field}.npy"])
        parity.add_matches("pitch", np.isclose(own["pitch"], peer["pitch.npy"], rtol=1e-6))
        if "snac" in own:
            parity.add_matches("snac", own["snac"] == peer["snac.npy"])
        parity.clips += 1
    if (
        not parity.clips
        or any(not error <= TOLERANCES[name] for name, error in parity.worst.items())
        or any(parity.same[name] < MIN_AGREEMENT * total for name, total in parity.total.items())
    ):
        raise SystemExit(f"the script's dataset differs: {parity}")
    same = (f"{name} {parity.same[name]:,} of {total:,}" for name, total in parity.total.items())
    return f"{parity.clips} clips within the tolerances; the same {', '.join(same)}"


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
