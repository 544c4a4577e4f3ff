"""X-codec2 and NeuCodec. Every code depends on the whole clip, so long clips are cut by a rule."""

from fractions import Fraction
from typing import Any

import transformers
from torch import Tensor

from speechbuild_codecs.network import Network
from speechbuild_codecs.windows import Stream, in_windows

# A frame comes from a window in which it is at least the context away from any cut.
_WINDOW_SECONDS, _CONTEXT_SECONDS = 30, 2


class Xcodec2(Network):
    def __init__(self, model: Any, device: str) -> None:
        super().__init__(model, device)
        self._extractor = self._make_extractor()

    def _make_extractor(self) -> Any:
        return transformers.Xcodec2FeatureExtractor(
            sampling_rate=self._config.sampling_rate, hop_length=self._config.hop_length
        )

    def _encode_stream(self, audio: Stream, codebooks: int) -> Stream:
        stride = Fraction(self._extractor.hop_length)
        return in_windows(self._encode_window, audio, stride, *self._window_frames())

    def _decode_stream(self, codes: Stream) -> Stream:
        stride = Fraction(1, self._config.hop_length)
        return in_windows(self._decode_window, codes, stride, *self._window_frames())

    def _encode_window(self, audio: Tensor) -> Any:
        samples, rate = audio[0, 0].cpu().numpy(), self._extractor.sampling_rate
        inputs = self._extractor(samples, sampling_rate=rate, return_tensors="pt")
        return self._model.encode(**inputs.to(self._device), return_dict=True).audio_codes

    def _decode_window(self, codes: Tensor) -> Any:
        return self._model.decode(codes, return_dict=True).audio_values

    def _window_frames(self) -> tuple[int, int]:
        """Return the frames in a window, and in its context."""
        frame_rate = self._extractor.sampling_rate / self._extractor.hop_length
        return round(_WINDOW_SECONDS * frame_rate), round(_CONTEXT_SECONDS * frame_rate)


class NeuCodec(Xcodec2):
    """It decodes at a higher rate than it encodes."""

    @property
    def _output_rate(self) -> int:
        return int(self._config.output_sampling_rate)

    def _make_extractor(self) -> Any:
        config = self._config
        return transformers.NeuCodecFeatureExtractor(
            sampling_rate=config.input_sampling_rate, hop_length=config.encoder_hop_length
        )
