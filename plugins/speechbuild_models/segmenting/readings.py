"""The ways to read aloud what is not spelt as it is said: numbers and abbreviations."""

import re
from collections.abc import Callable
from itertools import pairwise

from speechbuild import Language
from speechbuild_models.segmenting.letters import letters_of
from speechbuild_models.spoken_numbers import spell_numbers

_ROMAN = re.compile(r"\W*((?=[CLXVI])C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3}))\W*")
_ROMAN_DIGITS = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100}
# Such as Capt., i.e., vs., and Dr without a full stop. A short word that ends a sentence is none.
_ABBREVIATION = re.compile(
    r"\W*(?:(?:[A-Z]\w{1,3}|[^\W\daeiouy]{2,3}|etc|oz|viz|vol)\.|(?:[^\W\d]\.)+|[DMS][rst]s?)\W*"
)
_LONGEST_EXPANSION = 12
# Those whose letters are not in what is said.
_ENGLISH = {
    "&": ("and",),
    "&c": ("et cetera", "and so forth"),
    "cf": ("compare",),
    "eg": ("for example",),
    "etc": ("et cetera", "and so on", "and so forth"),
    "ie": ("that is",),
    "lb": ("pound", "pounds"),
    "lbs": ("pounds",),
    "mr": ("mister",),
    "mrs": ("missus", "missis", "misses"),
    "ms": ("miz", "miss"),
    "no": ("number",),
    "oz": ("ounce", "ounces"),
    "viz": ("namely",),
}


def is_number(word: str, ends_heading: bool) -> bool:
    """Tell whether a word has digits or is a Roman numeral. A lone I must end a heading."""
    roman = _ROMAN.fullmatch(word)
    if roman:
        return len(roman[1]) > 1 or ends_heading
    return any(map(str.isdecimal, word))


def nearest_reading(words: list[str], heard: str, language: Language) -> tuple[str, str]:
    """Return the book's words and the heard ones, spelt out so as to be most alike."""
    from rapidfuzz.distance import Levenshtein

    def distance_to(other: str) -> Callable[[str], float]:
        letters = letters_of(other)
        return lambda text: Levenshtein.distance(letters_of(text), letters)

    # Whisper writes digits too.
    cost = distance_to(spell_numbers(heard, language, distance_to(" ".join(words))))
    said = [language.lower(word) for word in words]
    for at, word in enumerate(words):
        before, after = " ".join(said[:at]), " ".join(said[at + 1 :])
        choices = [said[at], *_other_readings(word, heard.split(), language)]
        texts = [spell_numbers(f"{before} {each} {after}", language, cost) for each in choices]
        said[at] = choices[texts.index(min(texts, key=cost))]
    text = spell_numbers(" ".join(said), language, cost)
    return text, spell_numbers(heard, language, distance_to(text))


def _other_readings(word: str, heard: list[str], language: Language) -> list[str]:
    readings: list[str] = []
    letters, is_english = letters_of(word), language.code == "en"
    roman = _ROMAN.fullmatch(word)
    if roman:
        number = str(_value_of(roman[1]))
        return [number, f"the {number}"] if is_english else [number]
    is_short = _ABBREVIATION.fullmatch(word)
    if is_english and (is_short or letters.startswith("&")):
        readings += _ENGLISH.get(letters, ())
    if is_short:
        readings += [each for each in heard if _abbreviates(letters, each)]
    return readings


def _abbreviates(letters: str, word: str) -> bool:
    """Tell whether a word begins like an abbreviation, has its letters, and is well longer."""
    rest = iter(word)
    return (
        word[0] == letters[0]
        and len(letters) + 3 <= len(word) <= _LONGEST_EXPANSION
        and all(letter in rest for letter in letters)
    )


def _value_of(numeral: str) -> int:
    values = [_ROMAN_DIGITS[each] for each in numeral]
    return sum(-value if value < after else value for value, after in pairwise([*values, 0]))
