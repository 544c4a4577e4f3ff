"""Fetches a codec's files and reads its shape from config.json, without importing torch."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speechbuild import fetch_model

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
FILES = (CONFIG, WEIGHTS)
DEFAULT_MODEL = "kyutai/mimi"

Config = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    """What a codec takes and gives."""

    #: Of the audio that it encodes.
    sample_rate: int
    #: Frames per second.
    frame_rate: float
    codebooks: int
    codebook_size: int
    #: Whether it encodes overlapping chunks, whose frames are then on no grid.
    is_chunked: bool = False
    #: Whether it divides each chunk by its level, which decoding then needs.
    has_scales: bool = False
    #: The fewest samples that give a frame.
    shortest: int = 1


# A config.json may leave out any setting, so these functions know the defaults of `transformers`.


def _mimi(config: Config) -> Shape:
    rate = config.get("sampling_rate", 24000)
    # The transformer's frames are halved once more.
    frame_size = 2 * math.prod(config.get("upsampling_ratios") or (8, 6, 5, 4))
    if config.get("frame_rate") not in (None, rate / frame_size):
        raise ValueError(f"its frame_rate should be {rate / frame_size:g}")
    size = config.get("codebook_size", 2048)
    return Shape(rate, rate / frame_size, config.get("num_quantizers", 32), size)


def _dac(config: Config) -> Shape:
    rate = config.get("sampling_rate", 16000)
    frame_rate = rate / math.prod(config.get("downsampling_ratios", (2, 4, 8, 8)))
    return Shape(rate, frame_rate, config.get("n_codebooks", 9), config.get("codebook_size", 1024))


def _encodec(config: Config) -> Shape:
    rate, size = config.get("sampling_rate", 24000), config.get("codebook_size", 1024)
    hop_length = math.prod(config.get("upsampling_ratios", (8, 5, 4, 2)))
    bits_per_second = math.ceil(rate / hop_length) * math.ceil(math.log2(size))
    codebooks = int(1000 * config.get("target_bandwidths", [24])[-1] // bits_per_second)
    shape = Shape(rate, rate / hop_length, codebooks, size)
    if config.get("chunk_length_s") is None:
        if config.get("normalize") or config.get("norm_type") == "time_group_norm":
            raise ValueError("it normalises over time, and so needs a chunk_length_s")
        return shape
    if config.get("overlap") is None:
        raise ValueError("it has a chunk_length_s, and so needs an overlap")
    chunk = int(config["chunk_length_s"] * rate)
    stride = max(1, int((1.0 - config["overlap"]) * chunk))
    frame_rate = math.ceil(chunk / hop_length) * rate / stride
    has_scales = bool(config.get("normalize"))
    return replace(shape, frame_rate=frame_rate, is_chunked=True, has_scales=has_scales)


def _xcodec2(config: Config) -> Shape:
    rate = config.get("sampling_rate", 16000)
    frame_rate = rate / math.prod(config.get("downsampling_ratios", (2, 2, 4, 4, 5)))
    return Shape(rate, frame_rate, 1, math.prod(config.get("quantization_levels", [4] * 8)))


def _neucodec(config: Config) -> Shape:
    shape = _xcodec2(config | {"sampling_rate": config.get("input_sampling_rate", 16000)})
    return replace(shape, shortest=round(shape.sample_rate / shape.frame_rate))


#: By `model_type`.
_SHAPES: dict[str, Callable[[Config], Shape]] = {
    "mimi": _mimi,
    "dac": _dac,
    "encodec": _encodec,
    "xcodec2": _xcodec2,
    "neucodec": _neucodec,
}


def read_config(folder: Path) -> Config:
    """Return the config.json of a model's folder. Raise ValueError unless it is a known codec's."""
    try:
        config = dict(json.loads((folder / CONFIG).read_bytes()))
    except FileNotFoundError:
        raise ValueError(f"{folder} has no {CONFIG}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder / CONFIG} is not a JSON object: {error}") from None
    kind = config.get("model_type")
    if str(kind) in _SHAPES:
        return config
    if "vq_strides" in config:
        raise ValueError(f"{folder} holds a SNAC model. Use the step `snac`.")
    raise ValueError(
        f"the model_type in {folder / CONFIG} is {kind!r}. It should be one of "
        f"{', '.join(_SHAPES)}, in the format of transformers."
    )


def read_shape(folder: Path) -> Shape:
    """Return the shape of the codec in a folder. Raise ValueError if it is not usable."""
    config = read_config(folder)
    try:
        return _SHAPES[config["model_type"]](config)
    except (ValueError, TypeError, IndexError, ZeroDivisionError) as error:
        raise ValueError(f"{folder / CONFIG} is not usable: {error}") from None


def fetch_shape(model: Path | str) -> Shape:
    """Return a codec's shape, without downloading its weights."""
    return read_shape(fetch_model(model, [CONFIG]))


def fetch_codec(model: Path | str) -> Path:
    """Return a folder with a codec's configuration and weights."""
    folder = fetch_model(model, FILES)
    if not (folder / WEIGHTS).is_file():
        raise ValueError(
            f"{model} has no {WEIGHTS}. Load it with transformers, and call `save_pretrained`."
        )
    return folder
