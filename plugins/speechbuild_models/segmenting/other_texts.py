"""Finds the columns that hold a row's text in another form, which no clip of it may inherit."""

import re
from collections.abc import Iterable

from speechbuild import Utterance, made_from_text

_KNOWN = ("normalized_text", "raw_text")
# A shorter text may equal a label or a title by chance, and is seldom cut.
_FEWEST_CHARACTERS = 100
# Only the beginnings are compared. Numbers and abbreviations may be spelt out in one of them.
_CHARACTERS_COMPARED, _LEAST_SHARE = 400, 0.6


def find_other_texts(rows: Iterable[Utterance]) -> list[str]:
    """Return the columns that were made from the text, have a text's name or repeat its words."""
    found: set[str] = set()
    for row in rows:
        text = row.fields.get("text")
        found.update(made_from_text(row.fields))
        for name, value in row.fields.items():
            if name != "text" and name not in found and (name in _KNOWN or _repeats(value, text)):
                found.add(name)
    return sorted(found)


def _repeats(value: object, text: object) -> bool:
    if not isinstance(value, str) or not isinstance(text, str):
        return False
    if min(len(value), len(text)) < _FEWEST_CHARACTERS:
        return False
    own, others = _first_words(text), _first_words(value)
    return len(own & others) > _LEAST_SHARE * min(len(own), len(others))


def _first_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text[:_CHARACTERS_COMPARED].casefold()))
