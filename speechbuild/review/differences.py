"""Marks where a transcript and what was heard differ."""

import re
import unicodedata
from difflib import SequenceMatcher

#: A stretch of a text, and whether the other text lacks it.
Part = tuple[str, bool]

# Scripts without spaces are compared a character at a time: Thai to Myanmar, Khmer, kana and Han.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s\-\u2013\u2014{_UNSPACED}]+")
_MOST_WORDS = 2000


def differences(text: str, heard: str) -> tuple[list[Part], list[Part]]:
    """Return both texts in parts. Case and punctuation make no difference."""
    words = [_words_of(each) for each in (text, heard)]
    if max(map(len, words)) > _MOST_WORDS:
        return [(text, False)], [(heard, False)]
    given, other = ([key for key, _ in own] for own in words)
    opcodes = SequenceMatcher(None, given, other, autojunk=False).get_opcodes()
    changes = [places for kind, *places in opcodes if kind != "equal"]
    return (
        _parts(text, [words[0][first:stop] for first, stop, _, _ in changes]),
        _parts(heard, [words[1][first:stop] for _, _, first, stop in changes]),
    )


def _words_of(text: str) -> list[tuple[str, re.Match[str]]]:
    """Return each word's letters and digits, with its place."""
    words = []
    for found in _WORD.finditer(text):
        folded = unicodedata.normalize("NFKC", found[0]).casefold()
        key = "".join(each for each in folded if unicodedata.category(each)[0] in "LMN")
        if key:
            words.append((key, found))
    return words


def _parts(text: str, changed: list[list[tuple[str, re.Match[str]]]]) -> list[Part]:
    parts, reached = [], 0
    for words in filter(None, changed):
        start, end = words[0][1].start(), words[-1][1].end()
        parts += [(text[reached:start], False), (text[start:end], True)]
        reached = end
    return [part for part in [*parts, (text[reached:], False)] if part[0]]
