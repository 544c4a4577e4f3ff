"""Finds the sentences of train that also stand in a held-out split."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any


def held_out_sentences(texts: Sequence[Any], held_out: Sequence[bool]) -> dict[int, int]:
    """Return, for each train row with a held-out row's sentence, the first such held-out row."""
    first: dict[str, int] = {}
    for row, text in enumerate(texts):
        if held_out[row]:
            first.setdefault(_normalised(text), row)
    first.pop("", None)
    if not first:
        return {}
    twins = {}
    for row, text in enumerate(texts):
        twin = None if held_out[row] else first.get(_normalised(text))
        if twin is not None:
            twins[row] = twin
    return twins


def _normalised(text: Any) -> str:
    """Return the text without case, spaces and punctuation."""
    if text is None:
        return ""
    return "".join(filter(_is_spoken, unicodedata.normalize("NFKC", str(text)).casefold()))


@cache
def _is_spoken(character: str) -> bool:
    return unicodedata.category(character)[0] not in "PZC"
