"""From a row's transcripts to the text that is tokenized."""

import re
import unicodedata
from typing import Any, Literal

from pydantic import BaseModel

from speechbuild import Language
from speechbuild_text import normalizer
from speechbuild_text.words import without_punctuation

_STRAIGHT = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2039\u203a`\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", '"')
)
# Not the joiners, which Persian and the Indic scripts spell with.
_INVISIBLE = re.compile("[\u00ad\u200b\u2060\ufeff]")


class Cleaning(BaseModel):
    """By default nothing is changed."""

    #: Spells out numbers and abbreviations, in the rows that have no `normalized_text`.
    normalizer: Literal["nemo"] | None = None
    #: The language of every row. By default each row's `lang`. For a row without one, the
    #: normalizer and the phonemes are American English.
    language: str | None = None
    #: The Unicode normal form to apply. The built-in sources already give NFC.
    unicode: Literal["NFC", "NFD", "NFKC", "NFKD"] | None = None
    #: The letter case to change to.
    case: Literal["keep", "lower", "upper"] = "keep"
    #: `straight` turns curly and angle quotes into `'` and `"`.
    quotes: Literal["keep", "straight"] = "keep"
    #: `remove` turns each mark into a space, unless it is part of a word or is said. It also
    #: collapses spaces.
    punctuation: Literal["keep", "remove"] = "keep"
    #: `collapse` leaves one plain space between words and none at the ends. It removes zero-width
    #: spaces and soft hyphens.
    spaces: Literal["keep", "collapse"] = "keep"

    @property
    def depends_on_language(self) -> bool:
        """Whether the cleaning differs between languages."""
        return bool(self.normalizer) or self.case != "keep" or self.punctuation == "remove"

    @property
    def cleaning_libraries(self) -> list[str]:
        """The distributions whose versions may change the cleaned text."""
        libraries: list[str] = []
        if self.depends_on_language:
            libraries += Language.libraries
        if self.normalizer:
            libraries.append(normalizer.LIBRARY)
        return libraries

    def language_of(self, lang: Any) -> Language:
        """Return the language of a row with this `lang`."""
        return Language.of(self.language or lang)

    def cleaned(self, text: str, normalized_text: Any, language: Language) -> str:
        """Return the text to tokenize: `normalized_text` if there is one, cleaned as set."""
        if isinstance(normalized_text, str) and normalized_text.strip():
            text = normalized_text
        elif self.normalizer:
            text = normalizer.normalize(text, language)
        # Before the Unicode form, which would make an acute accent into a space and a mark.
        if self.quotes == "straight":
            text = text.translate(_STRAIGHT)
        if self.unicode:
            text = unicodedata.normalize(self.unicode, text)
        if self.case == "lower":
            text = language.lower(text)
        elif self.case == "upper":
            text = language.upper(text)
        if self.punctuation == "remove":
            text = without_punctuation(text, language)
        if self.spaces == "collapse":
            text = _INVISIBLE.sub("", text)
        if self.spaces == "collapse" or self.punctuation == "remove":
            text = " ".join(text.split())
        return text
