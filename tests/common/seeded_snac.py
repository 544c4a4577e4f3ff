"""A stand-in for the published SNAC models, which need a download."""

import json
from pathlib import Path

import soundfile
import torch

import speechbuild
from speechbuild_snac.loading import seeded_model
from speechbuild_snac.models import ARCHITECTURES


def save_seeded_model(folder: Path, size: str, speech: Path) -> Path:
    """Write a model in the published layout, with weights that give diverse codes on speech."""
    config = ARCHITECTURES[f"hubertsiuzdak/snac_{size}"]
    clip, rate = soundfile.read(speech, dtype="float32")
    model = seeded_model(
        config, speechbuild.Audio(clip, rate).resampled(config["sampling_rate"]).samples
    )
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return folder
