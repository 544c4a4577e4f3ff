"""`phoneme_probability=`"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from speechbuild import DatasetReader, Transform

if TYPE_CHECKING:
    from numpy.random import Generator


class PhonemeMix(Transform):
    """Spell each word in phonemes or in letters, at random."""

    name = "phoneme_probability"
    reads = ("text_tokens", "letter_tokens", "word_spans")
    writes = ("text_tokens",)
    invalidates = ("durations", "word_spans", "letter_tokens")
    order = 10

    #: The probability that a word is in phonemes.
    phoneme_probability: float = Field(ge=0, le=1)

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        if "durations" in fields:
            raise ValueError(
                "`durations` are those of the phonemes, and do not fit a mix with letters"
            )

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        phonemes, letters = sample["text_tokens"], sample["letter_tokens"]
        words = sample["word_spans"]
        in_letters = random.random(len(words)) >= self.phoneme_probability
        parts = []
        next_phoneme = 0
        for letter_start, letter_end, phoneme_start, phoneme_end in words[in_letters]:
            parts += [phonemes[next_phoneme:phoneme_start], letters[letter_start:letter_end]]
            next_phoneme = phoneme_end
        return {"text_tokens": np.concatenate([*parts, phonemes[next_phoneme:]])}
