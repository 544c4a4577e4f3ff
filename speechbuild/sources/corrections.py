"""Puts a corrected text into a row, with the times of its words."""

import re
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Any

from msgspec.structs import replace

from speechbuild.api.fields import TEXT_FORMS
from speechbuild.api.text_columns import made_from_text
from speechbuild.sources.rows import Row

#: A letter of a script that has spaces between its words.
_SPACED_LETTER = r"[^\W\u0e00-\uffef]"


def texts_of(row: Row) -> dict[str, str]:
    """Return the forms that a row's text has, beginning with the one that steps prefer."""
    return {name: row.scalars[name] for name in TEXT_FORMS if row.scalars.get(name)}


def with_texts(row: Row, texts: Mapping[str, str]) -> Row:
    """Return a row with these forms of its text. Any other form that it has becomes `text`.

    If that changes its text, the columns that were made from the old text become null.
    """
    text = texts.get("text", "")
    fields: dict[str, Any] = dict.fromkeys(texts_of(row), text) | dict(texts)
    if any(fields[name] != old for name, old in texts_of(row).items()):
        fields |= dict.fromkeys(made_from_text(row.scalars))
    if "words" in row.timed and row.scalars.get("words") and row.scalars.get("text") != text:
        fields["words"] = relabelled_words(row.scalars["words"], text)
    return replace(row, scalars=row.scalars | fields)


def with_part_replaced(row: Row, old: str | None, new: str) -> str | None:
    """Return a row's text after a correction for other cuts, or None if that is not known.

    It is known if the row has the old text just once, or lies in a part that was left as it was.
    """
    if not old:
        return None
    text = next(iter(texts_of(row).values()), "")
    pattern = f"(?<!{_SPACED_LETTER}){re.escape(old)}(?!{_SPACED_LETTER})"
    replaced, count = re.subn(pattern, lambda _: new, text)
    if count == 1:
        return replaced
    return text if _is_untouched(text.split(), old.split(), new.split()) else None


def _is_untouched(words: list[str], old: list[str], new: list[str]) -> bool:
    """Tell whether a correction changes neither some words, nor those on either side of them."""
    old, new = ["", *old, ""], ["", *new, ""]
    starts = [at for at in range(1, len(old)) if words and old[at : at + len(words)] == words]
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return bool(starts) and all(
        any(first < start and start + len(words) < first + size for first, _, size in blocks)
        for start in starts
    )


def relabelled_words(words: list[Any], text: str) -> list[Any]:
    """Return the times of a new text's words, or none if a word has no old word's place."""
    labels = text.split()
    matcher = SequenceMatcher(None, [str(word[0]) for word in words], labels, autojunk=False)
    relabelled = []
    for kind, first, stop, new_first, new_stop in matcher.get_opcodes():
        if kind == "delete":
            continue
        if stop - first != new_stop - new_first:
            return []
        pairs = zip(labels[new_first:new_stop], words[first:stop], strict=True)
        relabelled += [[label, start, end] for label, (_, start, end) in pairs]
    return relabelled
