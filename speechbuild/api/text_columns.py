"""Finds a source's columns that were made from its text, and so go stale when the text changes."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

from speechbuild.api.fields import TEXT_FORMS

_PRONUNCIATION = re.compile(
    r"(.*_)?(phones|phone_ids|phonem[a-z]+|phonetics?|phn|ipa|arpabet|pronunciations?|graphemes"
    r"|pinyin|jyutping|kana|romaji)(_.*)?|tokens|token_ids|tones|word2ph"
)
# `original_text` is meant to keep a text that was replaced.
_TEXT = re.compile(r"(?!original_)(.*_)?(text|transcript|transcription|sentence)(_.*)?")
_UNNAMED = re.compile(r"column_[0-9]+")
_IPA_LETTER = re.compile("[\u0250-\u02af\u02c8\u02d0]")
_LEAST_SHARE = 0.6


def made_from_text(fields: Mapping[str, Any]) -> list[str]:
    """Return a row's columns that hold its text as phonemes, as tokens or in another spelling.

    `normalized_text` and `raw_text` are not among them, since a new text can take their place.
    """
    text, found = fields.get("text"), []
    if not isinstance(text, str) or not text:
        return []
    for name, value in fields.items():
        kind = _kind_of(name)
        if kind == "pronunciation":
            is_made = isinstance(value, str | list | dict) and bool(value)
        elif kind and isinstance(value, str):
            is_made = _repeats(value, text) or (kind == "unnamed" and _is_spelt_out(value))
        else:
            is_made = False
        if is_made:
            found.append(name)
    return found


@cache
def _kind_of(name: str) -> Literal["pronunciation", "text", "unnamed"] | None:
    if _PRONUNCIATION.fullmatch(name.lower()):
        return "pronunciation"
    if name not in TEXT_FORMS and _TEXT.fullmatch(name.lower()):
        return "text"
    return "unnamed" if _UNNAMED.fullmatch(name) else None


def _repeats(value: str, text: str) -> bool:
    """Tell whether most of the words of each text are in the other."""
    own, others = (set(re.findall(r"\w+", each.casefold())) for each in (value, text))
    return len(own & others) > _LEAST_SHARE * max(len(own), len(others))


def _is_spelt_out(value: str) -> bool:
    """Tell whether a cell has IPA, or else phones or their numbers with spaces between."""
    tokens = value.split()
    short = sum(len(token) <= 3 for token in tokens)
    return bool(_IPA_LETTER.search(value)) or (len(tokens) >= 3 and short > 0.75 * len(tokens))
