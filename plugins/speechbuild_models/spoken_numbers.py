"""Writes a text's numbers as words, in the reading that another text of the same speech has."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from speechbuild import Language

_CURRENCIES = {"$": "USD", "€": "EUR", "£": "GBP"}
_NUMBER = re.compile(
    r"""
    (?P<before>[$€£%])?
    (?P<digits>\d{1,3}(?:[ ]\d{3})+(?!\d) | \d+(?:[.,]\d+)*)
    (?:[ ]?(?P<after>[$€£%]) | (?P<ending>-?[a-zè\u0430-\u044f]{1,4}\b))?
    """,
    re.VERBOSE,
)
# ICU formats a float, which holds no more digits.
_MAX_DIGITS = 15


def can_spell_numbers(language: Language) -> bool:
    """Tell whether ICU has the words for a language's numbers."""
    return bool(_rule_sets(language.code))


def spell_numbers(text: str, language: Language, cost: Callable[[str], float]) -> str:
    """Return a text with each number in the reading for which the whole text costs least.

    A number may be said as a year, as an ordinal, digit by digit, or in any gender or case.
    """
    if not can_spell_numbers(language):
        return text
    choices, end = [], 0
    for found in _NUMBER.finditer(text):
        choices += [[text[end : found.start()]], _readings(found, language.code)]
        end = found.end()
    choices.append([text[end:]])
    parts = [each[0] for each in choices]
    for at, readings in enumerate(choices):
        if len(readings) > 1:
            before, after = "".join(parts[:at]), "".join(parts[at + 1 :])
            costs = [cost(before + reading + after) for reading in readings]
            parts[at] = readings[costs.index(min(costs))]
    return "".join(parts)


def _readings(found: re.Match[str], code: str) -> list[str]:
    """Return the ways to say a number with its sign or ending, the plainest first."""
    readings = _readings_of_digits(found["digits"], code)
    ending, sign = found["ending"], found["before"] or found["after"]
    if ending:
        # It may be a unit, as in 5km, or only show the form of the word, as in 21st.
        readings = [*(f"{each} {ending}" for each in readings), *readings]
    if sign:
        names = _names_of_sign(sign, code)
        after = [f"{each} {name}" for each in readings for name in names]
        readings = [*after, *(f"{name} {each}" for each in readings for name in names), *readings]
    return [f" {each} " for each in dict.fromkeys(readings)]


def _readings_of_digits(digits: str, code: str) -> list[str]:
    rule_sets = _rule_sets(code)

    def one_by_one(group: str) -> str:
        return " ".join(rule_sets[0].format(int(digit)) for digit in group)

    def whole(group: str, rules: Any) -> str:
        return one_by_one(group) if len(group) > _MAX_DIGITS else str(rules.format(int(group)))

    groups, readings = re.split("[ .,]", digits), []
    if all(len(group) == 3 for group in groups[1:]):
        readings += [whole("".join(groups), rules) for rules in rule_sets]
    if len(groups) > 1 and len(digits) <= _MAX_DIGITS:
        decimal = float(f"{''.join(groups[:-1])}.{groups[-1]}")
        readings += [rules.format(decimal) for rules in rule_sets]
    readings += [" ".join(whole(group, rules) for group in groups) for rules in rule_sets]
    if len("".join(groups)) > 2 or digits.startswith("0"):
        readings.append(one_by_one("".join(groups)))
    # ICU gives digits for a number that a rule set lacks.
    return [each for each in readings if not re.search(r"\d", each)]


@cache
def _rule_sets(code: str) -> list[Any]:
    """Return a formatter for each of ICU's ways to spell a language's numbers, cardinals first."""
    import icu

    def formatter() -> Any:
        return icu.RuleBasedNumberFormat(icu.URBNFRuleSetTag.SPELLOUT, icu.Locale(code))

    plain = formatter()
    # For a language that it lacks, ICU gives the machine's own or English.
    actual = plain.getLocaleID(icu.ULocDataLocaleType.ACTUAL_LOCALE)
    if code == "und" or Language.of(actual).code != code:
        return []
    formatters = [plain]
    for number in range(plain.getNumberOfRuleSetNames()):
        formatters.append(formatter())
        formatters[-1].setDefaultRuleSet(plain.getRuleSetName(number))
    return formatters


@cache
def _names_of_sign(sign: str, code: str) -> list[str]:
    """Return a language's words for a percent or currency sign, in the singular and plurals."""
    import icu

    unit = icu.CurrencyUnit(_CURRENCIES[sign]) if sign in _CURRENCIES else None
    style = icu.NumberFormatter.withLocale(icu.Locale(code)).unitWidth(
        icu.UNumberUnitWidth.FULL_NAME
    )
    style = style.unit(unit or icu.MeasureUnit.createPercent())
    names = []
    for amount in (5, 2, 1):
        words = re.findall(r"[^\d\s-]+", style.formatInt(amount))
        # People say "dollars" for "US dollars".
        names += [" ".join(words), *words]
    if code == "zh" and sign == "%":
        names.insert(0, "百分之")
    return list(dict.fromkeys(names))
