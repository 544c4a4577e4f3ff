"""Mandarin's syllables with their tones.

eSpeak's IPA keeps one digit of each tone's contour, so its first and fourth tones are the same. It
also gives most characters one reading, whatever word they are in. So pypinyin reads the characters,
and eSpeak only says each syllable.
"""

import re
from collections.abc import Callable

LIBRARY = "pypinyin"
#: A syllable of pinyin with its tone, as in `ni3`.
_SYLLABLE = re.compile(r"([a-zü]+)([1-5])")
_NUMBER = re.compile(r"(?<![a-zA-Zü\d])(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?([%\uff05])?")
# Each tone's contour, as eSpeak itself numbers it. The fifth is the neutral tone.
_CONTOURS = {"1": "55", "2": "35", "3": "21", "4": "51", "5": "11"}
# eSpeak's IPA has ɜ for the digit 3.
_TONE_MARK = re.compile(r"[\dɜ]")


def syllables_of(word: str, following: str) -> list[str]:
    """Return a word's pinyin with numbered tones, or nothing if a part has no such reading."""
    from pypinyin import Style, lazy_pinyin

    spelt = _NUMBER.sub(lambda found: _spell_number(found, following.startswith("年")), word)
    pinyin = "".join(lazy_pinyin(spelt, Style.TONE3, neutral_tone_with_five=True)).lower()
    if _SYLLABLE.sub("", pinyin):
        return []
    return [found[0].replace("ü", "v") for found in _SYLLABLE.finditer(pinyin)]


def say_syllable(syllable: str, say: Callable[[str], list[str]]) -> str:
    """Return a syllable's phonemes with its tone's whole contour, or none if eSpeak lacks it."""
    sound, count = _TONE_MARK.subn(_CONTOURS[syllable[-1]], " ".join(say(syllable)))
    return sound if count == 1 and " " not in sound and "(" not in sound else ""


def _spell_number(found: re.Match[str], counts_years: bool) -> str:
    """Return a number in characters. A year, a code and decimals are read digit by digit."""
    import icu

    spell = icu.RuleBasedNumberFormat(icu.URBNFRuleSetTag.SPELLOUT, icu.Locale("zh"))
    spell.setDefaultRuleSet("%spellout-cardinal")
    whole, decimals, percent = found.groups()
    whole = whole.replace(",", "")

    def one_by_one(digits: str) -> str:
        return "".join(spell.format(int(digit)) for digit in digits)

    if (counts_years and len(whole) == 4) or len(whole) > 9 or whole.startswith("0"):
        spelt = one_by_one(whole)
    else:
        spelt = spell.format(int(whole))
    if decimals:
        spelt += f"点{one_by_one(decimals[1:])}"
    return f"百分之{spelt}" if percent else spelt
