"""Reads a text as people have it into words, each with the kind of boundary that follows it."""

import re
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cached_property
from itertools import accumulate

from speechbuild import Language
from speechbuild_models.segmenting.letters import is_unspaced, letters_of
from speechbuild_models.segmenting.readings import is_number

#: In `Book.letters`, a word that is not spelt as it is said, such as a number.
WILDCARD = "*"

# Stands in for each character of markup, so that places in the text stay as they are.
_MARKUP = "\0"
_GUTENBERG = re.compile(
    r"\A.*?\*{3} ?START OF TH\w+ PROJECT GUTENBERG[^*]*\*{3}"
    r"|\*{3} ?END OF TH\w+ PROJECT GUTENBERG.*",
    re.DOTALL | re.IGNORECASE,
)
_NOT_READ = re.compile(
    r"""
    [ ]?\[(?:\d{1,4}|[A-Z*]|Pg[ ]\w+)\] | [ ]?\{\d{1,4}\}           # footnotes and pages
    | (?<=[^\d\s]{3})[\u00b9\u00b2\u00b3\u2070\u2074-\u2079]+       # footnotes, but not km²
    | (?<![^\W_])_+ | _+(?![^\W_]) | [*\u2020\u2021]                # italics and daggers
    | ^\#+(?=[ ]) | [\u00ad\ufeff](?!\n)
    """,
    re.VERBOSE | re.MULTILINE,
)
_WRAP = re.compile(r"(?<=[^\W\d_])[-\u2010\u00ad][ \t]*\n[ \t]*(?=[^\W\d_])")
_WRAPPED_WORD = re.compile(rf"([^\W\d_]+){_WRAP.pattern}([^\W\d_]+)")
_DASH = r"(?:--+|[\u2014\u2015])"
_TOKEN = re.compile(rf"(?:{_WRAP.pattern}|(?!{_DASH})\S)+{_DASH}*|{_DASH}+")
_WRAP_AT_DASH = re.compile(rf"(?<=\S)({_DASH})[ \t]*\n\s*")
_OPENING = re.compile("[\0(\\[\u00ab\u201c\u2018\u00bf\u00a1\u300c\u300e\uff08]+")
_CLAUSE_END = re.compile(r"(?:[.;:!?)\u2013-\u2015\u2026\u3002\u061b\uff1a\uff1b]|--)\W*$")
_COMMA = re.compile(r"[,\u060c\u3001\uff0c]\W*$")
# An initial, or a title such as Dr. and Mrs.
_TITLE = re.compile(r"\W*[A-HJ-Z][b-df-hj-np-tv-xz]{0,2}\.")
# A line of under so many characters was not wrapped, and neither was one of over so many.
_SHORT_LINE, _LONG_LINE = 25, 120


class Boundary(IntEnum):
    """How strongly a text parts two words."""

    NONE = 0
    COMMA = 1
    CLAUSE = 2
    SENTENCE = 3
    PARAGRAPH = 4


class Book:
    """A text, as words that are known by their numbers."""

    def __init__(self, text: str, language: Language) -> None:
        self.language = language
        self._text = _NOT_READ.sub(_blanked, _GUTENBERG.sub(_blanked, text))
        self._starts, self._stops = array("l"), array("l")
        for start, stop in _words_in(self._text):
            self._starts.append(start)
            self._stops.append(stop)
        sentence_starts = set(_sentence_starts(self._text, language))
        #: The boundary before each word, and one more for the end.
        self.boundaries = bytes(self._boundary(at, sentence_starts) for at in range(len(self) + 1))
        spellings = [self._spelling(at) for at in range(len(self))]
        #: The letters of all the words, without spaces.
        self.letters = "".join(spellings)
        #: Where in `letters` each word begins, and one more for the end.
        self.offsets = array("l", accumulate(map(len, spellings), initial=0))

    def __len__(self) -> int:
        return len(self._starts)

    def word_at(self, letter: int) -> int:
        """Return the word that has one of `letters`, or the nearest end."""
        return max(0, bisect_right(self.offsets, letter) - 1)

    def line_of(self, word: int) -> int:
        """Return the line that a word begins on, counted from 1."""
        return bisect_right(self._line_starts, self._starts[word])

    def ends_heading(self, word: int) -> bool:
        """Tell whether what comes before a word stands alone, with no punctuation to say so."""
        return self.boundaries[word] >= Boundary.SENTENCE and self._token(word - 1)[-1].isalnum()

    def text(self, first: int, stop: int, was_heard: Callable[[str], bool] | None = None) -> str:
        """Return a range of words as the book has them, without wraps and markup.

        A hyphen at a line's end goes if the book has the word without one, or else if the word
        `was_heard` as one.
        """

        def unwrapped(found: re.Match[str]) -> str:
            joined, hyphenated = found[1] + found[2], f"{found[1]}-{found[2]}"
            if "\u00ad" in found[0] or joined.lower() in self._vocabulary:
                return joined
            if hyphenated.lower() in self._vocabulary or not (was_heard and was_heard(joined)):
                return hyphenated
            return joined

        def line_break(found: re.Match[str]) -> str:
            return "" if is_unspaced(found[1]) else " "

        text = self._text[self._starts[first] : self._stops[stop - 1]].replace(_MARKUP, "")
        if "\n" in text:
            text = _WRAP_AT_DASH.sub(r"\1", _WRAPPED_WORD.sub(unwrapped, text))
            text = re.sub(r"\s*\n\s*(?=(.))", line_break, text)
        return re.sub(r"[ \t]+", " ", text).strip()

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self._text))]

    @cached_property
    def _vocabulary(self) -> set[str]:
        return {found[0].lower() for found in re.finditer(r"\w+(?:-\w+)?", self._text)}

    def _token(self, word: int) -> str:
        return self._text[self._starts[word] : self._stops[word]].replace(_MARKUP, "")

    def _spelling(self, word: int) -> str:
        token = self._token(word)
        ends_heading = self.boundaries[word + 1] >= Boundary.SENTENCE
        return WILDCARD if is_number(token, ends_heading) else letters_of(token)

    def _boundary(self, word: int, sentence_starts: set[int]) -> Boundary:
        if word in (0, len(self)):
            return Boundary.PARAGRAPH
        before, stop, start = self._token(word - 1), self._stops[word - 1], self._starts[word]
        line_breaks = self._text.count("\n", stop, start)
        if line_breaks > 1:
            return Boundary.PARAGRAPH
        starts_sentence = not sentence_starts.isdisjoint(range(stop, start + 1))
        boundary = _by_punctuation(before, self._token(word), starts_sentence)
        if line_breaks:
            return max(boundary, self._end_of_line(word, boundary))
        return boundary

    def _end_of_line(self, word: int, punctuation: Boundary) -> Boundary:
        """Return what the line break before a word means, which is nothing if it is a wrap."""
        stop = self._stops[word - 1]
        length = stop - self._text.rfind("\n", 0, stop)
        if length > _LONG_LINE:
            return Boundary.PARAGRAPH
        if not _first_letter(self._token(word)).isupper():
            return Boundary.NONE
        # A heading, or else a line of verse.
        return Boundary.SENTENCE if length < _SHORT_LINE and not punctuation else Boundary.COMMA


def _by_punctuation(before: str, after: str, starts_sentence: bool) -> Boundary:
    if before[-1].isalnum() or _TITLE.fullmatch(before):
        return Boundary.NONE
    # A sentence goes on after a quotation, as in: "Go!" he said.
    if starts_sentence and not _first_letter(after).islower():
        return Boundary.SENTENCE
    if _COMMA.search(before):
        return Boundary.COMMA
    return Boundary.CLAUSE if _CLAUSE_END.search(before) else Boundary.NONE


def _first_letter(word: str) -> str:
    return next(filter(str.isalnum, word), "")


def _blanked(found: re.Match[str]) -> str:
    return re.sub(".", _MARKUP, found[0])


def _words_in(text: str) -> Iterator[tuple[int, int]]:
    """Yield each word's start and stop. Punctuation that stands alone joins the word it is for."""
    word: tuple[int, int] | None = None
    opening: int | None = None
    for start, stop in _tokens_in(text):
        token = text[start:stop]
        if letters_of(token):
            if word:
                yield word
            word, opening = (start if opening is None else opening, stop), None
        elif opening is None and token.strip(_MARKUP):
            if word and not _OPENING.fullmatch(token) and "\n" not in text[word[1] : start]:
                word = word[0], stop
            else:
                opening = start
        if opening is not None and text.startswith("\n", stop):
            opening = None
    if word:
        yield word


def _tokens_in(text: str) -> Iterator[tuple[int, int]]:
    for found in _TOKEN.finditer(text):
        if found[0].isascii() or not any(map(is_unspaced, found[0])):
            yield found.span()
            continue
        start = found.start()
        for segment in Language.segments(found[0]):
            yield start, start + len(segment)
            start += len(segment)


def _sentence_starts(text: str, language: Language) -> Iterator[int]:
    """Yield where sentences begin by Unicode's rules, which know some abbreviations."""
    import icu

    breaker = icu.BreakIterator.createSentenceInstance(icu.Locale(f"{language.code}@ss=standard"))
    # ICU ends a sentence at each line break, and counts a character beyond U+FFFF as two.
    breaker.setText(re.sub("[\n\0\U00010000-\U0010ffff]", " ", text))
    yield from breaker
