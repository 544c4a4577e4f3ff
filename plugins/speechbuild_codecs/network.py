"""What the codecs share: they take and give NumPy arrays, and work on streams of tensors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from speechbuild import Audio
from speechbuild_codecs.windows import Stream

_SAMPLES_PER_CHUNK = 1 << 18
_FRAMES_PER_CHUNK = 1 << 10


class Network:
    """A model of `transformers` on a device. Each kind of codec defines the two streams."""

    def __init__(self, model: Any, device: str) -> None:
        self._model = model.to(device)
        self._config = model.config
        self._device = device

    @property
    def _output_rate(self) -> int:
        return int(self._config.sampling_rate)

    def encode(self, samples: NDArray[np.float32], codebooks: int) -> NDArray[np.int64]:
        """Return the (frames, codebooks) of samples at the model's rate."""
        with _exact_inference():
            audio = self._stream(samples[None], _SAMPLES_PER_CHUNK)
            return np.ascontiguousarray(_gather(self._encode_stream(audio, codebooks)).T)

    def decode(self, codes: NDArray[np.int64], scales: NDArray[np.float32] | None = None) -> Audio:
        """Return the audio of (frames, codebooks). `scales` has one for each frame."""
        with _exact_inference():
            frames = self._stream(codes.T, _FRAMES_PER_CHUNK)
            return Audio(_gather(self._decode_stream(frames)).mean(axis=0), self._output_rate)

    def measure_scales(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the level that each frame's audio is divided by, if the model does that."""
        raise NotImplementedError

    def _encode_stream(self, audio: Stream, codebooks: int) -> Stream:
        """Turn chunks of (1, 1, samples) into chunks of (1, codebooks, frames)."""
        raise NotImplementedError

    def _decode_stream(self, codes: Stream) -> Stream:
        """Turn chunks of (1, codebooks, frames) into chunks of (1, channels, samples)."""
        raise NotImplementedError

    def _stream(self, array: NDArray[Any], length: int) -> Stream:
        for start in range(0, array.shape[-1], length):
            yield torch.tensor(array[None, :, start : start + length], device=self._device)


def _gather(stream: Stream) -> NDArray[Any]:
    return np.concatenate([chunk[0].cpu().numpy() for chunk in stream], axis=-1)


@contextmanager
def _exact_inference() -> Iterator[None]:
    # cuDNN would otherwise round convolutions to TF32, which changes codes.
    cudnn = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
    with cudnn, torch.inference_mode():
        yield
