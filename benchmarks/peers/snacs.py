"""Upstream's SNAC encoder: as it is, under `torch.compile`, and under ONNX Runtime."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from snac import SNAC
from snac.layers import Snake1d
from torch.nn.utils import parametrize

#: Takes a clip at the model's rate, and gives its codes level by level.
Encoder = Callable[[NDArray[np.float32]], list[NDArray[np.int64]]]
_ONNX_FILE = "encoder.onnx"


class _Codes(torch.nn.Module):
    """`SNAC.encode` of a padded clip, with the weight norm folded in."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder, self.quantizer = model.encoder, model.quantizer
        for layer in list(self.modules()):
            if parametrize.is_parametrized(layer):
                parametrize.remove_parametrizations(layer, "weight")
            elif isinstance(layer, Snake1d):
                layer.forward = partial(_snake, layer.alpha)

    def forward(self, audio: torch.Tensor) -> Any:
        return self.quantizer(self.encoder(audio))[1]


def _snake(alpha: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """Upstream's is TorchScript, whose export keeps the shape of the example."""
    sine = torch.sin(alpha * x)
    return x + sine * sine * (alpha + 1e-9).reciprocal()


def export_onnx(folder: Path) -> None:
    """Save a model's encoder beside its weights, for clips of any length."""
    model = SNAC.from_pretrained(str(folder))
    clip = model.preprocess(torch.zeros(1, 1, model.sampling_rate))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Codes(model),
            (clip,),
            folder / _ONNX_FILE,
            input_names=["audio"],
            dynamic_axes={"audio": {2: "samples"}},
            dynamo=False,
        )


def load_encoder(engine: str, folder: Path, threads: int = 1) -> Encoder:
    """Return the encoder of `eager`, `compiled` or `onnx`. The last needs `export_onnx` first."""
    model = SNAC.from_pretrained(str(folder))
    encode: Callable[[torch.Tensor], Any] = model.encode
    if engine == "compiled":
        compiled = torch.compile(_Codes(model), dynamic=True)
        encode = lambda audio: compiled(model.preprocess(audio))  # noqa: E731
    elif engine == "onnx":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(folder / _ONNX_FILE, options)
        encode = lambda audio: session.run(None, {"audio": model.preprocess(audio).numpy()})  # noqa: E731

    @torch.inference_mode()
    def encoder(clip: NDArray[np.float32]) -> list[NDArray[np.int64]]:
        return [np.asarray(level[0]) for level in encode(torch.from_numpy(clip)[None, None])]

    return encoder
