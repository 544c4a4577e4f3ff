"""Lhotse's on-the-fly augmentation and features, with the settings that affect their speed."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import lhotse
import soundfile
from lhotse import CutSet, Fbank, FbankConfig, Recording, TorchaudioFbank, TorchaudioFbankConfig
from lhotse.dataset import CutMix, OnTheFlyFeatures, ReverbWithImpulseResponse, SpecAugment

import speechbuild

RATE, SNR_DB = 16000, (10, 20)
#: The values to try for each setting.
CHOICES: dict[str, tuple[Any, ...]] = {
    "extractor": ("Fbank by clip", "Fbank by batch", "TorchaudioFbank"),
    "speech": ("wav", "flac", "memory"),
    "noise": ("wav", "memory"),
    "backend": ("LibsndfileBackend", "default"),
    "caching": (False, True),
}


class Workload(NamedTuple):
    """The shares of the clips that get noise and reverberation, and whether to mask."""

    noise: float
    reverb: float = 0
    spec_augment: bool = False


def write_cuts(data: speechbuild.Dataset, folder: Path) -> dict[str, dict[str, Any]]:
    """Return the dataset's clips as cuts by key, for each way to store the speech."""
    folder.mkdir()
    cuts: dict[str, dict[str, Any]] = {"wav": {}, "flac": {}}
    for sample in data:
        for kind, own in cuts.items():
            file = folder / f"{sample['key']}.{kind}"
            soundfile.write(file, sample["audio"], RATE)
            own[sample["key"]] = Recording.from_file(file).to_cut()
    cuts["memory"] = {key: _in_memory(cut) for key, cut in cuts["wav"].items()}
    return cuts


def _in_memory(cut: Any) -> Any:
    return cut.move_to_memory(audio_format="wav")


class LhotseBatches:
    """The batches of these keys, by step."""

    def __init__(
        self,
        cuts: dict[str, dict[str, Any]],
        noise_folder: Path,
        room: Path,
        keys: list[list[str]],
        workload: Workload,
        settings: dict[str, Any],
        return_audio: bool = False,
    ) -> None:
        self._backend = lhotse.set_current_audio_backend(settings["backend"])
        self._caching = settings["caching"]
        speech = cuts[settings["speech"]]
        self._keys = keys
        self._batches = [CutSet.from_cuts(speech[key] for key in batch) for batch in keys]
        noise = [Recording.from_file(file).to_cut() for file in sorted(noise_folder.iterdir())]
        if settings["noise"] == "memory":
            noise = list(map(_in_memory, noise))
        self._transforms = []
        if workload.reverb:
            rooms = [Recording.from_file(room)]
            self._transforms.append(ReverbWithImpulseResponse(rooms, workload.reverb))
        options = {"pad_to_longest": False, "preserve_id": True, "random_mix_offset": True}
        self._transforms.append(CutMix(CutSet.from_cuts(noise), SNR_DB, workload.noise, **options))
        if settings["extractor"] == "TorchaudioFbank":
            extractor = TorchaudioFbank(TorchaudioFbankConfig(high_freq=0))
        else:
            extractor = Fbank(FbankConfig(high_freq=0))
        by_batch = settings["extractor"] == "Fbank by batch"
        self._extract = OnTheFlyFeatures(
            extractor, use_batch_extract=by_batch, return_audio=return_audio
        )
        self._mask = SpecAugment(time_warp_factor=None, p=1) if workload.spec_augment else None

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[step] for step in range(len(self)))

    def __getitem__(self, step: int) -> dict[str, Any]:
        # These are global, and batches with other settings take turns with these.
        lhotse.set_current_audio_backend(self._backend)
        lhotse.set_caching_enabled(self._caching)
        cuts = self._batches[step]
        for transform in self._transforms:
            cuts = transform(cuts)
        features, lengths, *audio = self._extract(cuts)
        if self._mask:
            features = self._mask(features)
        batch = {"key": self._keys[step], "fbank": features, "fbank_lens": lengths}
        if audio:
            batch["audio"] = audio[0]
        return batch
