"""Makes upstream's torch module, from a folder or from a seed."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from speechbuild import BuildError
from speechbuild_snac.models import WEIGHTS, read_config

with warnings.catch_warnings():
    # Upstream uses torch.jit.script, which is deprecated; no user can act on that.
    warnings.simplefilter("ignore")
    from snac import SNAC


def load_model(folder: Path) -> Any:
    """Return the model in a folder, ready for inference. Its weights are read as data alone."""
    model = SNAC(**read_config(folder))
    try:
        model.load_state_dict(torch.load(folder / WEIGHTS, map_location="cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError, TypeError) as error:
        raise BuildError(
            f"{folder / WEIGHTS} is damaged, holds more than tensors, or does not match its "
            f"config.json ({type(error).__name__})"
        ) from error
    return model.eval().requires_grad_(False)


def seeded_model(config: dict[str, Any], clip: NDArray[np.float32] | None = None) -> Any:
    """Return an untrained model whose codes vary with the audio.

    As initialised, SNAC gives a dozen distinct codes for any speech. So each convolution on the
    way to the codes is rescaled to zero mean and unit variance on one clip.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = SNAC(**config).eval().requires_grad_(False)
        for name, parameter in model.named_parameters():
            if name.endswith("alpha"):
                parameter.uniform_(0.5, 2.0)
    layers = [layer for layer in model.encoder.modules() if isinstance(layer, torch.nn.Conv1d)]
    layers += [level.in_proj for level in model.quantizer.quantizers]
    hooks = [layer.register_forward_hook(_standardise) for layer in layers]
    samples = _hum(config["sampling_rate"]) if clip is None else clip
    model.encode(torch.from_numpy(samples)[None, None])
    for hook in hooks:
        hook.remove()
    return model


def _standardise(layer: Any, _: object, output: torch.Tensor) -> torch.Tensor:
    mean, deviation = output.mean(dim=(0, 2)), output.std(dim=(0, 2))
    layer.parametrizations.weight.original0.div_(deviation[:, None, None])
    layer.bias.sub_(mean).div_(deviation)
    return (output - mean[:, None]) / deviation[:, None]


def _hum(sample_rate: int) -> NDArray[np.float32]:
    """Return a second of gliding harmonics and breath, at about the level of speech."""
    time = np.arange(sample_rate) / sample_rate
    phase = 2 * np.pi * (110 * time + 70 * time**2)
    voice = np.sum([np.sin(harmonic * phase) / harmonic for harmonic in range(1, 20)], axis=0)
    breath = np.random.default_rng(0).normal(0, 0.1, sample_rate)
    return np.asarray(0.15 * np.sin(3 * np.pi * time) * (voice + breath), dtype=np.float32)
