"""Reads a SNAC model's architecture, without importing torch."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speechbuild_snac.layouts import CODEBOOK_SIZE

CONFIG = "config.json"
WEIGHTS = "pytorch_model.bin"
FILES = (CONFIG, WEIGHTS)
DEFAULT_MODEL = "hubertsiuzdak/snac_24khz"

_COMMON = {"codebook_size": 4096, "codebook_dim": 8, "noise": True, "depthwise": True}
_MUSIC = _COMMON | {
    "encoder_dim": 64,
    "encoder_rates": [2, 3, 8, 8],
    "decoder_dim": 1536,
    "decoder_rates": [8, 8, 3, 2],
    "attn_window_size": 32,
    "vq_strides": [8, 4, 2, 1],
}
#: For untrained stand-ins only. A real model's values come from its config.json.
ARCHITECTURES: dict[str, dict[str, Any]] = {
    DEFAULT_MODEL: _COMMON
    | {
        "sampling_rate": 24000,
        "encoder_dim": 48,
        "encoder_rates": [2, 4, 8, 8],
        "decoder_dim": 1024,
        "decoder_rates": [8, 8, 4, 2],
        "attn_window_size": None,
        "vq_strides": [4, 2, 1],
    },
    "hubertsiuzdak/snac_32khz": _MUSIC | {"sampling_rate": 32000},
    "hubertsiuzdak/snac_44khz": _MUSIC | {"sampling_rate": 44100},
}


@dataclass(frozen=True)
class Shape:
    levels: int
    frames_per_second: float


def shape_of(config: dict[str, Any]) -> Shape:
    """Return a model's levels and frame rate. Raise ValueError if no layout can hold its codes."""
    strides = config["vq_strides"]
    if list(strides) != [1 << depth for depth in reversed(range(len(strides)))]:
        raise ValueError(f"the model's vq_strides should halve down to 1; they are {strides}")
    if config.get("codebook_size", CODEBOOK_SIZE) > CODEBOOK_SIZE:
        raise ValueError(f"the model's codebook_size should be {CODEBOOK_SIZE} at most")
    samples_per_frame = math.prod(config["encoder_rates"]) * strides[0]
    return Shape(len(strides), config["sampling_rate"] / samples_per_frame)


def read_config(folder: Path) -> dict[str, Any]:
    """Return the config.json of a model's folder. Raise ValueError if it is not usable."""
    for name in FILES:
        if not (folder / name).is_file():
            raise ValueError(
                f"{folder} has no {name}. A model's folder holds {CONFIG} and {WEIGHTS}."
            )
    try:
        config = dict(json.loads((folder / CONFIG).read_bytes()))
        shape_of(config)
    except (ValueError, TypeError, LookupError) as error:
        raise ValueError(
            f"{folder / CONFIG} is not a usable SNAC configuration: {error!r}"
        ) from None
    return config
