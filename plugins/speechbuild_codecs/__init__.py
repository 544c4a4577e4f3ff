"""The neural codecs of `transformers`: the `codec` step, and the way from its codes to audio."""

from speechbuild_codecs.decoder import Decoder

__all__ = ["Decoder"]
