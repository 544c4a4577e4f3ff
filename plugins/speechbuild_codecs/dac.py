"""DAC is convolutions alone, so windows give the codes of the whole clip."""

from torch.nn.functional import pad

from speechbuild_codecs.network import Network
from speechbuild_codecs.windows import Stream, convolve

_FRAMES_PER_WINDOW = 1000


class Dac(Network):
    def _encode_stream(self, audio: Stream, codebooks: int) -> Stream:
        for latents in convolve([self._model.encoder], self._padded(audio), _FRAMES_PER_WINDOW):
            _, codes, *_ = self._model.quantizer(latents, codebooks)
            yield codes

    def _decode_stream(self, codes: Stream) -> Stream:
        latents = (self._model.quantizer.from_codes(chunk)[0] for chunk in codes)
        return convolve([self._model.decoder], latents, _FRAMES_PER_WINDOW)

    def _padded(self, audio: Stream) -> Stream:
        """Yield the audio with zeros up to a whole frame, as DAC's feature extractor does."""
        last = next(audio)
        length = last.shape[-1]
        for chunk in audio:
            yield last
            last, length = chunk, length + chunk.shape[-1]
        yield pad(last, (0, -length % self._config.hop_length))
