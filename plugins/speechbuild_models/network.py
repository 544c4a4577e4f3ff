"""Loads a model from `transformers`, as data alone, and runs it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from speechbuild import BuildError
from speechbuild_models.padding import can_pad, run_padded

_LOADERS = {"ForCTC": "AutoModelForCTC", "ForXVector": "AutoModelForAudioXVector", "": "AutoModel"}
# Used in training alone, and missing from many published checkpoints.
_DISPENSABLE = ("masked_spec_embed",)


def load(folder: Path, loader: str, processor: str) -> tuple[Any, Any]:
    """Return the model in a folder and its processor, given the names of their classes."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        inputs = getattr(transformers, processor).from_pretrained(folder, trust_remote_code=False)
        model, report = getattr(transformers, loader).from_pretrained(
            folder,
            trust_remote_code=False,
            weights_only=True,
            dtype=torch.float32,
            output_loading_info=True,
        )
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise BuildError(f"cannot load the model in {folder}: {cause}") from None
    # These would be filled with random numbers.
    lacking = sorted(key for key in report["missing_keys"] if not key.endswith(_DISPENSABLE))
    if lacking:
        raise BuildError(f"the weights in {folder} lack {lacking[0]}")
    return model, inputs


@contextmanager
def exact_inference() -> Iterator[None]:
    """Run the block without gradients, with deterministic float32 convolutions."""
    # TF32 is off for matrix products by default, but not for convolutions.
    exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with torch.inference_mode(), exact:
        yield


class Frames(NamedTuple):
    """What an encoder gives for one clip: tensors with a row for each of its frames."""

    #: The CTC head's output, if the model has that head.
    logits: Any
    #: The hidden state, if one was asked for.
    hidden: Any


class Network:
    """An encoder with its feature extractor, on a device."""

    def __init__(self, folder: Path, head: str, device: str) -> None:
        model, self._extractor = load(folder, _LOADERS[head], "AutoFeatureExtractor")
        if model.config.is_encoder_decoder:
            raise BuildError(
                f"the model in {folder} has a decoder. Name an encoder, such as HuBERT."
            )
        self._model = model.eval().to(device)
        self._device = device
        self.config = model.config
        self.sample_rate = int(self._extractor.sampling_rate)
        # The convolutions of the models that take a waveform.
        self._kernels = getattr(self.config, "conv_kernel", ())
        self._strides = getattr(self.config, "conv_stride", ())

    def run(self, clips: list[NDArray[np.float32]], **options: bool) -> Any:
        """Return the model's output for clips that all have one length."""
        with exact_inference():
            return self._model(**self._inputs(clips), **options)

    def encode(
        self, clips: Sequence[NDArray[np.float32]], layer: int | None = None
    ) -> Iterator[Frames]:
        """Yield the frames of clips of any lengths, with the hidden state of this layer.

        A GPU takes the clips together. The CPU takes one at a time, since there a result must not
        depend on the batch even in its last bit.
        """
        options = {"output_hidden_states": layer is not None}
        if self._device == "cpu" or len(clips) < 2 or not can_pad(self.config):
            for clip in clips:
                yield _frames_in(self.run([clip], **options), layer, 0, None)
            return
        inputs = [self._inputs([clip]) for clip in clips]
        with exact_inference():
            output, lengths = run_padded(self._model, inputs, **options)
        for row, length in enumerate(lengths):
            yield _frames_in(output, layer, row, length)

    def _inputs(self, clips: list[NDArray[np.float32]]) -> Any:
        inputs = self._extractor(clips, sampling_rate=self.sample_rate, return_tensors="pt")
        return inputs.to(self._device)

    def samples_for(self, frames: int) -> int:
        """Return the fewest samples that give this many frames."""
        if not self._kernels:
            return (frames + 2) * self.sample_rate // 25
        for kernel, stride in zip(self._kernels[::-1], self._strides[::-1], strict=True):
            frames = (frames - 1) * stride + kernel
        return frames

    def starts(self, frames: int, samples: int) -> NDArray[np.float64]:
        """Return the second at which each frame starts, and one more for the end."""
        stride = math.prod(self._strides)
        if not (self._kernels and 0 <= samples // stride - frames <= 2):
            return np.linspace(0, samples / self.sample_rate, frames + 1)
        overlap = self.samples_for(1) - stride
        return (np.arange(frames + 1) * stride + overlap / 2) / self.sample_rate


def _frames_in(output: Any, layer: int | None, row: int, length: int | None) -> Frames:
    """Return one clip's part of a model's output, without the padding after `length` frames."""
    logits = output.logits[row, :length] if "logits" in output else None
    hidden = None if layer is None else output.hidden_states[layer][row, :length]
    return Frames(logits, hidden)
