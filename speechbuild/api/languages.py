"""A language as people write it, and Unicode's rules for its text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

_UNDETERMINED = "und"
_NO_LANGUAGE = ("", "und", "auto", "unknown", "none", "n/a")
# The lists of MeloTTS and its relatives. In small letters, `kr` is Kanuri.
_TRAINERS_CODES = {"KR": "ko", "SP": "es", "ZH_MIX_EN": "zh"}
# Back ends have one of these two codes for the same written language.
_SAME_AS = {"nb": "no"}


@dataclass(frozen=True)
class Language:
    """The language that a row's `lang` or a step's setting names. Make one with `Language.of`."""

    #: The distributions that decide its answers, for a step's `libraries`.
    libraries: ClassVar[tuple[str, ...]] = ("langcodes", "pyicu-wheels")

    #: As it was given. It is empty if no language was stated.
    written: str
    #: Its BCP 47 tag, such as `de-AT`. It is `und` if none was stated, or none is known so.
    tag: str

    @staticmethod
    def of(value: Any) -> "Language":
        """Return the language for a value such as `de`, `DE`, `de_AT`, `deu`, `German` or None."""
        return _parse("" if value is None else str(value).strip())

    @property
    def code(self) -> str:
        """Its shortest code, without script or region: `zh` for `cmn-Hans-CN`."""
        code = self.tag.partition("-")[0]
        return _SAME_AS.get(code, code)

    @property
    def is_known(self) -> bool:
        """Whether a language was stated, and there is such a language."""
        return self.code != _UNDETERMINED

    @property
    def script(self) -> str | None:
        """The script that its tag names, or else its usual one, as an ISO 15924 code."""
        import langcodes

        return langcodes.get(self.tag).maximize().script if self.is_known else None

    def includes(self, other: "Language") -> bool:
        """Tell whether another is this language or a variety of it, as `en-GB` is of `en`."""
        if not self.is_known:
            return self.written.casefold() == other.written.casefold()
        own, others = (set(each.tag.split("-")[1:]) for each in (self, other))
        return self.code == other.code and own <= {*others, other.script}

    def among(self, offered: Iterable[str]) -> str | None:
        """Return a back end's code for this language, or None if the back end lacks the language.

        Of several varieties it is the nearest, and of equally near ones the first. It is never
        another language.
        """
        return _nearest(self, tuple(offered)) if self.is_known else None

    def lower(self, text: str) -> str:
        """Return a text in small letters, by this language's rules."""
        import icu

        return str(icu.UnicodeString(text).toLower(icu.Locale(self.code)))

    def upper(self, text: str) -> str:
        """Return a text in capitals, by this language's rules."""
        import icu

        return str(icu.UnicodeString(text).toUpper(icu.Locale(self.code)))

    @staticmethod
    def segments(text: str) -> list[str]:
        """Return a text cut at Unicode's word boundaries: its words, and all that is between them.

        Scripts without spaces are cut by a dictionary.
        """
        import icu

        # Any other locale falls back on that of the machine.
        breaker = icu.BreakIterator.createWordInstance(icu.Locale.getRoot())
        units = icu.UnicodeString(text)
        breaker.setText(units)
        ends = list(breaker)
        return [str(units[start:end]) for start, end in zip([0, *ends], ends, strict=False)]


@lru_cache(4096)
def _nearest(language: Language, offered: tuple[str, ...]) -> str | None:
    import langcodes

    def distance(code: str) -> int:
        return langcodes.tag_distance(language.tag, Language.of(code).tag)

    same = [each for each in offered if Language.of(each).code == language.code]
    return min(same, key=distance, default=None)


@lru_cache(4096)
def _parse(written: str) -> Language:
    if written.lower() in _NO_LANGUAGE:
        return Language("", _UNDETERMINED)
    # A POSIX locale may end in its encoding, as in de_DE.UTF-8.
    name = re.split("[.@]", _TRAINERS_CODES.get(written, written))[0]
    tag = _from_code(name) or _from_country(name) or _from_name(name)
    return Language(written, tag or _UNDETERMINED)


def _from_code(code: str) -> str | None:
    """Return the standard form of a tag, less any last parts that are in no standard."""
    import langcodes

    parts = re.split("[-_]", code)
    for count in range(len(parts), 0, -1):
        with suppress(ValueError):
            language = langcodes.get("-".join(parts[:count]))
            if language.is_valid():
                return str(language.prefer_macrolanguage())
    return None


def _from_country(code: str) -> str | None:
    """Return the main language of a country whose code is no language's, such as JP or CN."""
    import langcodes

    if not (len(code) == 2 and code.isascii() and code.isalpha()):
        return None
    country = langcodes.get(f"und-{code}")
    likely = country.maximize()
    # A country of which nothing is known comes out as English.
    if not country.is_valid() or likely.language == "en":
        return None
    return f"{likely.language}-{likely.territory}"


def _from_name(name: str) -> str | None:
    """Return the tag for a language's name in any language, as in `Deutsch` or `English (UK)`."""
    import langcodes

    name, _, place = name.replace("_", " ").partition("(")
    if len(name.strip()) < 2 or (name.isascii() and len(name.strip()) < 4):
        return None
    # An English name comes first, since a name may mean another language elsewhere.
    for written_in in ("en", None):
        with suppress(LookupError):
            language = langcodes.find(name, written_in)
            with suppress(LookupError):
                country = langcodes.find_name("territory", place.strip(") "), "en")
                language = language.update(country)
            return _from_code(str(language))
    return None
