"""SNAC codec tokens: the `snac` step, and the way from its tokens back to codes and audio."""

from speechbuild_snac.decoder import Decoder
from speechbuild_snac.layouts import codes_to_tokens, tokens_to_codes

__all__ = ["Decoder", "codes_to_tokens", "tokens_to_codes"]
