"""The one spelling in which a text and a model's output are compared."""

import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

# Accents, and the optional vowels of Hebrew and Arabic. The vowel signs of later scripts count.
_LAST_OPTIONAL_MARK = "\u06ff"
_SPOKEN_SIGNS = "%&$\u00a3\u20ac"
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


def letters_of(text: str) -> str:
    """Return a text's letters, digits and spoken signs, in lower case and without accents."""
    return "".join(map(_fold, text))


def code_points(letters: str) -> NDArray[np.uint32]:
    """Return a string as an array."""
    return np.frombuffer(letters.encode("utf-32-le"), np.uint32)


@cache
def is_unspaced(letter: str) -> bool:
    """Tell whether a letter is of a script that puts no spaces between words."""
    return unicodedata.name(letter, "").startswith(_UNSPACED)


@cache
def _fold(character: str) -> str:
    parts = unicodedata.normalize("NFKD", character).lower().replace("\u03c2", "\u03c3")
    return unicodedata.normalize("NFC", "".join(filter(_is_spoken, parts)))


def _is_spoken(character: str) -> bool:
    category = unicodedata.category(character)
    if category.startswith("M"):
        return character > _LAST_OPTIONAL_MARK
    return category in ("Ll", "Lo", "Nd") or character in _SPOKEN_SIGNS
