"""Decides how a delimited file is written: its delimiter, its header and its quoting."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from speechbuild import BadRow
from speechbuild_corpora.guessing.values import (
    Column,
    are_codes,
    are_sentences,
    are_times,
    is_sentence,
    names_audio,
    repeats,
)
from speechbuild_corpora.reading.columns import plain_name
from speechbuild_corpora.reading.lines import Line, is_comment
from speechbuild_corpora.reading.records import BadQuoting, Record, loose_cells

DELIMITERS = "\t|;,"
#: These are common in a text too, so the last column has the rest of its line.
KEY_DELIMITERS = " :"

_LINES_ABOVE_A_HEADER = 30
_BEGINS_WITH_AN_ID = re.compile(r"[^\s|;,]*\d[^\s|;,]*([\t|;,]|$)")
_AFTER_AUDIO = re.compile(r"""["\t|;,]""")


class Top(NamedTuple):
    """What is above a list's rows."""

    delimiter: str
    #: Empty if the list has none.
    header: list[str]
    #: The last line that is a title or the header, or else 0.
    last_line: int


def guess_outer_delimiter(texts: Sequence[str]) -> str | None:
    """Return the delimiter with which a spreadsheet saved a pipe list, if one did.

    A spreadsheet splits such a list at its commas or semicolons. It then quotes the cells as it
    sees fit, and pads each row to the width of the widest.
    """
    rows = [text for text in texts if not is_comment(text)]
    for outer in ",;\t":
        table = [loose_cells(text, outer) for text in rows]
        if not table or not all("|" in cells[0] for cells in table):
            continue
        is_quoted = any(re.match(r'"[^"]*\|', text) for text in rows)
        # A text may end in a comma of its own, but seldom after another mark.
        padded = [text for text in rows if text.endswith(outer)]
        is_padded = len(padded) > 1 or any(re.search(r"\W.$", text) for text in padded)
        is_even = len(set(map(len, table))) == 1
        if is_even and (is_quoted or (is_padded and len(padded) < len(rows))):
            return outer
    return None


def guess_key_delimiter(rows: Sequence[str], exist: Callable[[Column], bool]) -> str | None:
    """Return the space or colon in a list of `id text` or `id:text`, or None for any other list."""
    for delimiter in KEY_DELIMITERS:
        pattern = re.compile(rf"([^\s|;,:]+){delimiter} *([^\s|;,][^\t|]*)")
        found = [each for each in map(pattern.fullmatch, rows) if each]
        keys, rests = [each[1] for each in found], [each[2] for each in found]
        if len(found) <= 0.9 * len(rows) or repeats(keys) or any(map(_names_audio, rests)):
            continue
        # Lists of segments, speakers and labels look the same, but for their second words.
        words = [rest.split()[0] for rest in rests]
        has_names = 10 * len(set(words)) < len(words) or are_codes(words) or are_times(words)
        if not has_names and (are_sentences(rests) or not repeats(rests)) and exist(keys):
            return delimiter
    return None


def guess_top(lines: Sequence[Line], delimiters: str, key: Collection[str], known: set[str]) -> Top:
    """Find the delimiter and the header. `key` and `known` are names that a header may have."""
    first_row = next((at for at, (_, text) in enumerate(lines) if _names_audio(text)), None)
    above = lines[:_LINES_ABOVE_A_HEADER] if first_row is None else lines[:first_row]
    found = _header_by_name(above, delimiters, key, known, is_bounded=first_row is not None)
    rows = [line for line in lines[first_row or 0 :] if not is_comment(line[1])]
    delimiter = guess_delimiter([text for _, text in rows], delimiters)
    width = _width(rows[0][1], delimiter) if rows else 0
    if found and not (found.header[0].startswith("# ") and len(found.header) != width):
        return found._replace(header=[found.header[0].removeprefix("# "), *found.header[1:]])
    # Titles have fewer cells than rows. What follows them is a header or the first row.
    last_line = 0
    widest = max((_width(text, delimiter) for _, text in rows), default=0)
    for at, (origin, text) in enumerate(lines):
        cells = loose_cells(text, delimiter)
        is_short = at != first_row and _width(text, delimiter) < min(2, widest)
        is_prose = first_row is not None or " " in cells[0] or text.startswith("sep=")
        if is_comment(text) or (is_short and is_prose):
            last_line = origin.line or 0
        elif at == first_row or not _could_be_header(cells, first_row is not None, lines[at + 1 :]):
            break
        else:
            return Top(delimiter, cells, origin.line or 0)
    return Top(delimiter, [], last_line)


def guess_delimiter(texts: Sequence[str], delimiters: str) -> str:
    """Return the delimiter that sets a path or an id apart in the most rows."""

    def is_clean(cell: str) -> bool:
        return not set(cell) & set("\t|;")

    def score(delimiter: str) -> tuple[int, int]:
        table = [cells for cells in (loose_cells(text, delimiter) for text in texts) if cells[1:]]
        with_audio = sum(any(names_audio(c) and is_clean(c) for c in cells) for cells in table)
        return with_audio, sum(is_clean(cells[0]) and "," not in cells[0] for cells in table)

    return max(delimiters, key=score)


def shows_quoting(records: Iterable[Record | BadRow], delimiter: str) -> bool:
    """Tell whether every quote mark is where a CSV writer puts one, and some cell needs them."""
    between = re.escape(delimiter)
    cell = rf'(?:"(?:[^"]++|"")*+"|[^"{between}]*+)'
    as_written, needed = re.compile(rf"{cell}(?:{between}{cell})*+"), False
    # Between tabs, Excel quotes the cells that have a comma too.
    for_commas: set[bool] = set()
    for record in records:
        if isinstance(record, BadRow):
            if isinstance(record, BadQuoting):
                return False
        elif '"' in record.text:
            if not as_written.fullmatch(record.text):
                return False
            needed = needed or any(set(each) & {'"', "\n", delimiter} for each in record.cells)
            cells = record.text.split(delimiter)
            for_commas |= {('"' in each) == ("," in each) for each in cells}
        elif "," in record.text:
            for_commas.add(False)
    return needed or (delimiter == "\t" and for_commas == {True})


def _header_by_name(
    lines: Sequence[Line], delimiters: str, key: Collection[str], known: set[str], is_bounded: bool
) -> Top | None:
    """Return the likeliest header among the lines that have a known column's name."""
    ranked = []
    for origin, text in lines:
        if not is_bounded and _BEGINS_WITH_AN_ID.match(text):
            break
        for delimiter in delimiters:
            cells = loose_cells(text, delimiter)
            names = {plain_name(cell.removeprefix("# ")) for cell in cells} - {""}
            has_key = not names.isdisjoint(key)
            if has_key or len(names & known) > 1:
                rank = not cells[0].startswith("# "), has_key, len(names)
                ranked.append((rank, Top(delimiter, cells, origin.line or 0)))
        # Nothing else tells where the rows begin, and one might have such a name as its text.
        if not is_bounded and any(is_plain and width > 1 for (is_plain, _, width), _ in ranked):
            break
    return max(ranked, key=lambda each: each[0])[1] if ranked else None


def _could_be_header(cells: list[str], is_above_paths: bool, below: Sequence[Line]) -> bool:
    """Tell whether a line of unknown names is a header, and not a row whose audio is an id."""
    if any(re.search(r"[.!?。]$", cell) or cell.isdigit() or cell.count(" ") > 3 for cell in cells):
        return False
    if is_above_paths:
        return True
    if any(map(is_sentence, cells)) or _BEGINS_WITH_AN_ID.match(cells[0]):
        return False
    return bool(below) and all(_BEGINS_WITH_AN_ID.match(text) for _, text in below[:10])


def _names_audio(text: str) -> bool:
    return not is_comment(text) and any(names_audio(c.strip()) for c in _AFTER_AUDIO.split(text))


def _width(text: str, delimiter: str) -> int:
    return sum(map(bool, loose_cells(text, delimiter)))
