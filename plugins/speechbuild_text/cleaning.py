"""From a row's transcripts to the text that is tokenized."""

import re
import unicodedata
from typing import Any, Literal

from pydantic import BaseModel

from speechbuild_text import normalizer

_STRAIGHT = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2039\u203a`\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", '"')
)
_APOSTROPHES = "'\u2019"
# Not the joiners, which Persian and the Indic scripts spell with.
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")


class Cleaning(BaseModel):
    """By default nothing is changed."""

    #: Spells out numbers and abbreviations, in the rows that have no `normalized_text`.
    normalizer: Literal["nemo"] | None = None
    #: The language of the normalizer and of the phonemes.
    language: str = "en-us"
    #: The Unicode normal form to apply. The built-in sources already give NFC.
    unicode: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
    #: The letter case to change to.
    case: Literal["keep", "lower", "upper"] = "keep"
    #: `straight` turns curly and angle quotes into `'` and `"`.
    quotes: Literal["keep", "straight"] = "keep"
    #: `remove` turns each mark into a space, except an apostrophe within a word. It also collapses
    #: spaces.
    punctuation: Literal["keep", "remove"] = "keep"
    #: `collapse` leaves one plain space between words and none at the ends. It removes zero-width
    #: spaces and soft hyphens.
    spaces: Literal["keep", "collapse"] = "keep"

    def cleaned(self, text: str, normalized_text: Any) -> str:
        """Return the text to tokenize: `normalized_text` if there is one, cleaned as set."""
        if isinstance(normalized_text, str) and normalized_text.strip():
            text = normalized_text
        elif self.normalizer:
            text = normalizer.normalize(text, self.language)
        # Before the Unicode form, which would make an acute accent into a space and a mark.
        if self.quotes == "straight":
            text = text.translate(_STRAIGHT)
        if self.unicode:
            text = unicodedata.normalize(self.unicode, text)
        if self.case == "lower":
            text = text.lower()
        elif self.case == "upper":
            text = text.upper()
        if self.punctuation == "remove":
            text = _without_punctuation(text)
        if self.spaces == "collapse":
            text = _INVISIBLE.sub("", text)
        if self.spaces == "collapse" or self.punctuation == "remove":
            text = " ".join(text.split())
        return text


def is_within_word(text: str, at: int) -> bool:
    """Tell whether `text[at]` is a letter, a mark, a digit, or an apostrophe between two."""
    if text[at] in _APOSTROPHES:
        return 0 < at < len(text) - 1 and _is_letter(text[at - 1]) and _is_letter(text[at + 1])
    return _is_letter(text[at])


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" or character in "\u200c\u200d"


def _without_punctuation(text: str) -> str:
    return "".join(
        " " if unicodedata.category(each)[0] == "P" and not is_within_word(text, at) else each
        for at, each in enumerate(text)
    )
