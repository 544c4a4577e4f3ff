"""Whisper's network on one core, through CTranslate2."""

import ctypes
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from speechbuild_models.whisper.backend import MEDIAN_WIDTH, Decoded, token_of
from speechbuild_models.whisper.conversion import MEL_FILTERS, TOKENIZER, converted_model

# The options of glibc's `mallopt`.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# A layer's attention weights take 54 MB in the smallest model, and 180 MB in the largest.
_KEPT_BYTES = 256 << 20


class CpuBackend:
    """A `Backend` that takes one clip at a time, so that no other clip can sway the result."""

    batch_size = 1

    def __init__(self, folder: Path, patterns: Sequence[str], precision: str) -> None:
        _reuse_large_blocks()
        with converted_model(folder, patterns, precision) as converted:
            self._model = ctranslate2.models.Whisper(
                str(converted), compute_type=precision, intra_threads=1
            )
            self.tokenizer = Tokenizer.from_file(str(converted / TOKENIZER))
            self.mel_filters: NDArray[np.float32] = np.load(converted / MEL_FILTERS)

    def encode(self, features: NDArray[np.float32]) -> Any:
        """Return the encoder's output for a log-mel spectrogram."""
        return self._model.encode(ctranslate2.StorageView.from_array(features))

    def detect_languages(self, encoded: Any) -> list[tuple[int, float]]:
        """Return the token of the likeliest language, and its probability."""
        [[(mark, probability), *_]] = self._model.detect_language(encoded)
        return [(token_of(self.tokenizer, mark), probability)]

    def decode(self, encoded: Any, prompts: list[list[int]], limits: list[int]) -> list[Decoded]:
        """Return the likeliest token at each step, up to the end token or the limit."""
        [result] = self._model.generate(
            encoded,
            prompts,
            beam_size=1,
            # It gives at most half of `max_length`.
            max_length=2 * limits[0],
            # The score is then the sum of the log probabilities.
            length_penalty=0,
            return_scores=True,
            return_no_speech_prob=True,
        )
        return [Decoded(result.sequences_ids[0], result.scores[0], result.no_speech_prob)]

    def align(
        self, encoded: Any, prompts: list[list[int]], texts: list[list[int]], frames: list[int]
    ) -> list[list[int]]:
        """Return the encoder's frame at which each token begins, and then the end token."""
        # It adds the prompt's last token itself, and counts the spectrogram's frames.
        [result] = self._model.align(
            encoded, prompts[0][:-1], texts, 2 * frames[0], median_filter_width=MEDIAN_WIDTH
        )
        starts = dict(reversed(result.alignments))
        return [[max(starts[at], 0) for at in range(len(texts[0]) + 1)]]


def _reuse_large_blocks() -> None:
    """Have glibc keep the large blocks that this process frees.

    Each layer would otherwise get its attention weights' memory from the kernel, page by page.
    That is 40% of the time of whisper-tiny's encoder.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    if mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES):
        mallopt(_M_TRIM_THRESHOLD, 2 * _KEPT_BYTES)
        # A new thread's own arena would hold no block over 64 MB.
        mallopt(_M_ARENA_MAX, 1)
