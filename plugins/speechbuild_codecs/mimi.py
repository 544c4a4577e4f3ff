"""Mimi: convolutions, a transformer that sees a sliding window, and two residual quantisers."""

from typing import Any

from torch import nn
from transformers import DynamicCache

from speechbuild_codecs import cpu_layers
from speechbuild_codecs.network import Network
from speechbuild_codecs.windows import Stream, convolve, measure

# In outputs of the layers that a window goes through.
_WINDOW, _DECODER_WINDOW = 256, 64
_CPU_STAGE_WINDOW = 1024


class Mimi(Network):
    """The transformer's keys pass from window to window, which gives the whole clip's codes."""

    def __init__(self, model: Any, device: str) -> None:
        super().__init__(model, device)
        is_fast = device == "cpu" and cpu_layers.is_available()
        if is_fast:
            cpu_layers.replace_layers(model.encoder)
        layers = list(model.encoder.encoder_seanet.layers)
        self._stages = _split_into_stages(layers) if is_fast else [layers]

    def _encode_stream(self, audio: Stream, codebooks: int) -> Stream:
        encoder, chunks = self._model.encoder, audio
        for layers in self._stages[:-1]:
            chunks = convolve(layers, chunks, _CPU_STAGE_WINDOW)
        chunks = convolve(self._stages[-1], chunks, _WINDOW)
        chunks = _attend(encoder.encoder_transformer, chunks)
        levels = max(codebooks, self._config.num_semantic_quantizers)
        for latents in convolve([encoder.downsample], chunks, _WINDOW):
            yield self._model.quantizer.encode(latents, levels)[:codebooks].transpose(0, 1)

    def _decode_stream(self, codes: Stream) -> Stream:
        decoder, latents = self._model.decoder, map(self._model.quantizer.decode, codes)
        chunks = convolve([decoder.upsample], latents, _WINDOW)
        chunks = _attend(decoder.decoder_transformer, chunks)
        return convolve(decoder.decoder_seanet.layers, chunks, _DECODER_WINDOW)


def _split_into_stages(layers: list[nn.Module]) -> list[list[nn.Module]]:
    """Cut the encoder's layers after each strided convolution.

    Each stage has windows of its own. Those of an early stage are then short enough to stay in the
    processor's cache, and those of a late stage long enough to pay for reading its large weights.
    """
    stages: list[list[nn.Module]] = [[]]
    for layer in layers:
        stages[-1].append(layer)
        stride, _ = measure(layer)
        if stride > 1:
            stages.append([])
    return stages


def _attend(transformer: Any, chunks: Stream) -> Stream:
    """Yield the transformer's output. Its cache keeps only the keys of the sliding window."""
    cache = DynamicCache(config=transformer.config)
    for chunk in chunks:
        output = transformer(chunk.transpose(1, 2).contiguous(), cache=cache, use_cache=True)
        yield output.last_hidden_state.transpose(1, 2)
