"""Loads a codec from a folder, as data alone."""

from pathlib import Path
from typing import Any

import torch
import transformers

from speechbuild import BuildError
from speechbuild_codecs import dac, encodec, mimi, xcodec2
from speechbuild_codecs.models import Config, read_config, read_shape
from speechbuild_codecs.network import Network

#: By `model_type`: the class in `transformers`, and ours.
_CLASSES: dict[str, tuple[str, type[Network]]] = {
    "mimi": ("MimiModel", mimi.Mimi),
    "dac": ("DacModel", dac.Dac),
    "encodec": ("EncodecModel", encodec.Encodec),
    "xcodec2": ("Xcodec2Model", xcodec2.Xcodec2),
    "neucodec": ("NeuCodecModel", xcodec2.NeuCodec),
}
# By keys with these words, a configuration would choose other weights, or code from the hub.
_IGNORED = ("auto_map", "implementation", "quantization_config", "transformers_weights")


def load_network(folder: Path, device: str) -> Network:
    """Return the codec in a folder, ready for inference on the device."""
    config = read_config(folder)
    class_name, network = _CLASSES[config["model_type"]]
    if read_shape(folder).is_chunked:
        network = encodec.ChunkedEncodec
    return network(_load_model(folder, class_name, config), device)


def _load_model(folder: Path, class_name: str, config: Config) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        cls = getattr(transformers, class_name)
        model, loading = cls.from_pretrained(
            folder,
            config=cls.config_class.from_dict(_architecture(config)),
            use_safetensors=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise BuildError(f"cannot load the codec in {folder}: {cause}") from None
    if loading["missing_keys"]:
        # `transformers` has filled them with random numbers.
        raise BuildError(f"the weights in {folder} lack {min(loading['missing_keys'])}")
    return model.eval().requires_grad_(False)


def _architecture(config: Config) -> Config:
    """Return a configuration, and those within it, without the ignored keys."""
    return {
        key: _architecture(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not any(word in key for word in _IGNORED)
    }
