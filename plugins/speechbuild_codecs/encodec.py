"""EnCodec: convolutions around an LSTM. The 48 kHz model encodes normalised chunks of a second."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from speechbuild import Audio
from speechbuild_codecs.network import Network
from speechbuild_codecs.windows import Stream, convolve

_FRAMES_PER_WINDOW = 500
# What EnCodec adds to a chunk's level, so that silence can be divided by it.
_LEAST_SCALE = np.float32(1e-8)


class Encodec(Network):
    """The LSTM's state passes from window to window, which gives the codes of the whole clip."""

    def _encode_stream(self, audio: Stream, codebooks: int) -> Stream:
        channels = (chunk.expand(-1, self._config.audio_channels, -1) for chunk in audio)
        for latents in self._run(self._model.encoder, channels):
            yield self._quantise(latents, codebooks)

    def _decode_stream(self, codes: Stream) -> Stream:
        latents = (self._model.quantizer.decode(chunk.transpose(0, 1)) for chunk in codes)
        return self._run(self._model.decoder, latents)

    def _run(self, half: Any, chunks: Stream) -> Stream:
        """Yield the output of the encoder or the decoder."""
        layers = list(half.layers)
        place = next(at for at, layer in enumerate(layers) if hasattr(layer, "lstm"))
        chunks = convolve(layers[:place], chunks, _FRAMES_PER_WINDOW)
        chunks = _recur(layers[place].lstm, chunks)
        return convolve(layers[place + 1 :], chunks, _FRAMES_PER_WINDOW)

    def _quantise(self, latents: Tensor, codebooks: int) -> Tensor:
        """Return any number of levels. The model's own method takes only a few bandwidths."""
        levels = []
        for quantiser in self._model.quantizer.layers[:codebooks]:
            levels.append(quantiser.encode(latents))
            latents = latents - quantiser.decode(levels[-1])
        return torch.stack(levels, dim=1)


class ChunkedEncodec(Encodec):
    """The frames of each chunk follow those of the one before, which it overlaps a little."""

    def encode(self, samples: NDArray[np.float32], codebooks: int) -> NDArray[np.int64]:
        codes = []
        for chunk in self._chunks(samples):
            codes.append(super().encode(chunk / self._scale_of(chunk), codebooks))
        return np.concatenate(codes)

    def measure_scales(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        chunks = list(self._chunks(samples))
        frames = [self._frames_in(len(chunk)) for chunk in chunks]
        return np.repeat([self._scale_of(chunk) for chunk in chunks], frames)

    def decode(self, codes: NDArray[np.int64], scales: NDArray[np.float32] | None = None) -> Audio:
        """Return the chunks' audio, each fading into the next by EnCodec's triangular weights."""
        frames, stride = self._frames_in(self._config.chunk_length), self._config.chunk_stride
        size = frames * self._config.hop_length
        triangle = 0.5 - np.abs(np.linspace(0, 1, size + 2)[1:-1] - 0.5)
        starts = range(0, len(codes), frames)
        total, weights = np.zeros((2, (len(starts) - 1) * stride + size), np.float32)
        for number, start in enumerate(starts):
            samples = super().decode(codes[start : start + frames]).samples
            if scales is not None:
                samples = samples * scales[start]
            place = slice(number * stride, number * stride + len(samples))
            total[place] += triangle[: len(samples)] * samples
            weights[place] += triangle[: len(samples)]
        return Audio(total[weights > 0] / weights[weights > 0], self._output_rate)

    def _run(self, half: Any, chunks: Stream) -> Stream:
        # Each layer normalises over all of its chunk, which therefore cannot be cut.
        yield half(torch.cat(list(chunks), dim=-1))

    def _chunks(self, samples: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
        """Yield the chunks up to the first that reaches the end, so that only the last is short."""
        length, stride = self._config.chunk_length, self._config.chunk_stride
        for start in range(0, max(1, len(samples) - length + stride), stride):
            yield samples[start : start + length]

    def _scale_of(self, chunk: NDArray[np.float32]) -> np.float32:
        if not self._config.normalize:
            return np.float32(1)
        return np.float32(np.sqrt(np.square(chunk).mean()) + _LEAST_SCALE)

    def _frames_in(self, samples: int) -> int:
        return int(-(-samples // self._config.hop_length))


def _recur(lstm: Any, chunks: Stream) -> Stream:
    """Yield each chunk plus the LSTM's output for it."""
    state = None
    for chunk in chunks:
        output, state = lstm(chunk.permute(2, 0, 1), state)
        yield chunk + output.permute(1, 2, 0)
