"""Error rates between two texts of the same speech, once their ways of writing are made alike."""

import re
import unicodedata
from collections import Counter
from functools import cache
from typing import Any, NamedTuple

from speechbuild import Language
from speechbuild_models.spoken_numbers import spell_numbers

LIBRARIES = ("rapidfuzz", *Language.libraries)
# Notes such as [noise] and <unk>, which nobody says.
_NOTE = re.compile(r"\[[^\[\]]*\]|<[^<>]*>")
# Soft hyphens and joiners; the optional vowels of Hebrew and Arabic; marks of stress.
_UNWRITTEN = re.compile(
    "[\u00ad\u200b-\u200d\u2060\ufeff\u02bb\u02bc\u0301\u0591-\u05bd\u05bf-\u05c2\u05c7"
    "\u0640\u064b-\u0652\u0670]"
)
# ICU's rules for the languages in which Whisper may choose the other of two ways to write.
_ONE_SPELLING = {
    "zh": "Traditional-Simplified",
    "yue": "Traditional-Simplified",
    "ja": "Katakana-Hiragana",
    "sr": "sr-sr_Latn/BGN",
    "bs": "sr-sr_Latn/BGN",
}
_IN_LATIN = "Any-Latin; Latin-ASCII"
_UNSPACED = {"Hani", "Hira", "Kana", "Khmr", "Laoo", "Mymr", "Thai", "Tibt"}
_HAN = {"Hani", "Hans", "Hant", "Hira", "Jpan", "Kana"}


class Comparison(NamedTuple):
    """The given and the heard text, normalised, with a space between words."""

    given: str
    heard: str
    #: Whether they were in different scripts, and are now both in Latin letters.
    is_transliterated: bool = False

    @property
    def cer(self) -> float:
        """The edits of characters, for each of the given text's."""
        return _error_rate(characters_of(self.given), characters_of(self.heard))

    @property
    def wer(self) -> float:
        """The edits of words, for each of the given text's."""
        return _error_rate(self.given.split(), self.heard.split())

    @property
    def length(self) -> int:
        """The length of the longer text in Latin letters, which is alike in all scripts."""
        return max(
            len(_rules(_IN_LATIN)(each).replace(" ", "")) for each in (self.given, self.heard)
        )


def compare(given: str, heard: str, language: Language) -> Comparison:
    """Return both texts without the differences that are not differences of speech."""
    from rapidfuzz.distance import Levenshtein

    def spelt(text: str, other: str) -> str:
        target = "".join(_words(other, language))
        return spell_numbers(
            text,
            language,
            lambda each: Levenshtein.distance("".join(_words(each, language)), target),
        )

    given, heard = (_folded(each, language) for each in (given, heard))
    # Each side's numbers follow the other's words. Where both have digits, both get the plainest.
    given = spelt(given, spell_numbers(heard, language, lambda _: 0))
    heard = spelt(heard, given)
    given, heard = (" ".join(_words(each, language)) for each in (given, heard))
    scripts = {main_script(given), main_script(heard)} - {None}
    if len(scripts) < 2:
        return Comparison(given, heard)
    given, heard = (" ".join(_words(_rules(_IN_LATIN)(each), language)) for each in (given, heard))
    return Comparison(given, heard, is_transliterated=True)


def characters_of(text: str) -> str:
    """Return a normalised text without the spaces beside scripts that are written without any."""
    return "".join(
        each
        for at, each in enumerate(text)
        if each != " " or not has_unspaced_script(text[at - 1 : at + 2 : 2])
    )


def has_unspaced_script(text: str) -> bool:
    """Tell whether a text has a letter of a script that is written without spaces."""
    return not _UNSPACED.isdisjoint(map(_script_of, text))


def main_script(text: str) -> str | None:
    """Return the script of most of a text's letters, as `script_family` names it."""
    scripts = Counter(script_family(_script_of(each)) for each in text if each.isalpha())
    return scripts.most_common(1)[0][0] if scripts else None


def script_family(script: str | None) -> str | None:
    """Return one ISO 15924 code for all the scripts that a language mixes."""
    if script in _HAN:
        return "Hani"
    return "Hang" if script == "Kore" else script


def _folded(text: str, language: Language) -> str:
    return language.lower(_NOTE.sub(" ", unicodedata.normalize("NFKC", text)))


def _words(text: str, language: Language) -> list[str]:
    """Return a text's words, with only their letters, marks and digits."""
    text = _UNWRITTEN.sub("", unicodedata.normalize("NFC", text.casefold()))
    # Russian's io is mostly written as ie.
    text = text.replace("\u0451", "\u0435")
    if language.code in _ONE_SPELLING:
        text = _rules(_ONE_SPELLING[language.code])(text)
    # Spaces in such scripts are the writer's whim, and would sway the dictionary.
    text = characters_of(" ".join(re.sub("[._:]", " ", text).split()))
    words = (
        "".join(each for each in segment if unicodedata.category(each)[0] in "LMN")
        for segment in language.segments(text)
    )
    return [word for word in words if word]


def _error_rate(given: str | list[str], heard: str | list[str]) -> float:
    from rapidfuzz.distance import Levenshtein

    return Levenshtein.distance(given, heard) / len(given)


@cache
def _script_of(character: str) -> str:
    import icu

    # Katakana's long vowel has no script of its own.
    return "Kana" if character == "ー" else str(icu.Script.getScript(character).getShortName())


@cache
def _rules(name: str) -> Any:
    """Return the function that rewrites a text by one of ICU's transliterators."""
    import icu

    return icu.Transliterator.createInstance(name).transliterate
