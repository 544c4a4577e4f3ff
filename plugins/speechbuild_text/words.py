"""Tells the marks that are part of a word, or are said, from punctuation."""

import re
import unicodedata

from speechbuild import Language

#: Armenian's marks of stress, exclamation and question. They stand inside a word, on its vowel.
INTONATION = re.compile("[\u055b\u055c\u055e]")

_JOINERS = "\u200c\u200d"
_APOSTROPHES = "'\u2018\u2019"
# Unicode's word boundaries let these join, for the sake of addresses and identifiers.
_SEPARATING = re.compile(r"(?<!\d)[.\uff0e]|[.\uff0e](?!\d)|[_;\uff0c\uff1a\uff1b]")
_SAID = re.compile(
    r"""
    [%\u066a\uff05‰‱&\uff06@\uff20§]
    | (?<=\d)[:/](?=\d)                  # 3:30 and 1/2
    | (?<![^\s(])[-.](?=\d)              # -5 and .5
    | \#(?=\d) | (?<=\b[A-Ga-g])\#       # number 1 and C sharp
    | (?<=[\u0f40-\u0fbc])\u0f0b(?=[\u0f40-\u0f6c])  # between the syllables of Tibetan
    """,
    re.VERBOSE,
)
# In these languages an apostrophe after such a letter is spelling, unless it closes a quotation.
_FINAL_APOSTROPHE = {"it": "[aeiou]", "mt": "[aeiou]", "uz": "[og]"}
# No other language ends a word with a left quote that no low quote has opened.
_FINAL_LEFT_QUOTE = re.compile(r"[og]\u2018", re.IGNORECASE)


def word_mask(text: str, language: Language) -> list[bool]:
    """Return, for each character, whether it is part of a word or a sign that is said."""
    mask = []
    for segment in language.segments(text):
        is_word = any(map(_is_letter, segment))
        mask += [_is_letter(each) or (is_word and _is_punctuation(each)) for each in segment]
    for found in _SEPARATING.finditer(text):
        mask[found.start()] = False
    for found in _SAID.finditer(text):
        mask[found.start()] = True
    for at in _final_apostrophes(text, language):
        mask[at] = True
    return mask


def without_punctuation(text: str, language: Language) -> str:
    """Return a text with a space for each mark that is neither part of a word nor said."""
    text = INTONATION.sub("", text)
    return "".join(
        " " if _is_punctuation(each) and not is_kept else each
        for each, is_kept in zip(text, word_mask(text, language), strict=True)
    )


def _final_apostrophes(text: str, language: Language) -> list[int]:
    """Return the places of the apostrophes that end a word as part of its spelling."""
    places = []
    if "\u201a" not in text:
        places += [found.end() - 1 for found in _FINAL_LEFT_QUOTE.finditer(text)]
    letters = _FINAL_APOSTROPHE.get(language.code)
    if letters is None:
        return places
    is_quoting = False
    for found in re.finditer(rf"(?<!\w)([{_APOSTROPHES}])(?=\w)|[{_APOSTROPHES}](?!\w)", text):
        at = found.start()
        if not is_quoting and re.fullmatch(letters, text[at - 1 : at], re.IGNORECASE):
            places.append(at)
        is_quoting = bool(found[1])
    return places


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" or character in _JOINERS


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] == "P"
