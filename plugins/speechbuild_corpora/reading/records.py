"""Splits the lines of a table into cells. One stray quote mark must not swallow the next rows."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from speechbuild import BadRow, Origin
from speechbuild_corpora.reading.lines import Line

_MAX_LINES_IN_A_CELL = 100
# Devanagari, Bengali, Gurmukhi, Gujarati and Odia.
_INDIC = re.compile("[\u0900-\u0b7f]")
_ENDS_IN_INDIC = re.compile("[\u0900-\u0b7f] ?$")


class BadQuoting(BadRow):
    """A row whose quote marks are not as CSV has them."""

    __slots__ = ()


class Record(NamedTuple):
    """One row of a table. A quoted cell can make it several lines long."""

    origin: Origin
    text: str
    cells: list[str]


def plain_records(lines: Iterable[Line | BadRow], delimiter: str) -> Iterator[Record | BadRow]:
    """Yield a record for each line. Quote marks are text."""
    for item in lines:
        if isinstance(item, BadRow):
            yield item
        else:
            yield Record(*item, item[1].split(delimiter))


def quoted_records(
    lines: Iterable[Line | BadRow], delimiter: str, is_row: Callable[[str], bool]
) -> Iterator[Record | BadRow]:
    """Yield records as CSV has them, but never let a cell join two lines that each `is_row`."""
    rest, put_back = iter(lines), deque[Line | BadRow]()

    def next_line() -> Line | BadRow | None:
        return put_back.popleft() if put_back else next(rest, None)

    for item in iter(next_line, None):
        if isinstance(item, BadRow):
            yield item
            continue
        origin, first_line = item
        text = first_line
        taken: list[Line | BadRow] = []
        try:
            cells = split_quoted(text, delimiter)
            while cells is None:
                following = next_line()
                if following:
                    taken.append(following)
                if (
                    not isinstance(following, tuple)
                    or len(taken) > _MAX_LINES_IN_A_CELL
                    or (is_row(first_line) and is_row(following[1]))
                ):
                    raise csv.Error("one opens a cell and is never closed")
                text += f"\n{following[1]}"
                cells = split_quoted(text, delimiter)
            yield Record(origin, text, cells)
        except csv.Error as error:
            put_back.extendleft(reversed(taken))
            yield BadQuoting(origin, f"its quote marks are not CSV's: {error}. See `quotes: text`.")


def split_quoted(text: str, delimiter: str, skip_spaces: bool = True) -> list[str] | None:
    """Return the cells of a record, or None if a quoted cell is still open at its end."""
    if '"' not in text:
        return text.split(delimiter)
    reader = csv.reader([text, ""], delimiter=delimiter, skipinitialspace=skip_spaces, strict=True)
    try:
        return next(reader)
    except csv.Error:
        # The reader asks for the second line only to go on with an open cell.
        if reader.line_num > 1:
            return None
        raise


def loose_cells(text: str, delimiter: str) -> list[str]:
    """Return the cells of one line for a guess to look at, however it is quoted."""
    cells = _quoted_or_plain(text, delimiter)
    if delimiter == "|":
        cells = with_dandas(cells)
    return [cell.strip() for cell in cells]


def with_commas(text: str) -> list[str]:
    """Return the loose cells of a CSV line. A comma before a space is text, if the first is not."""
    if '"' in text or re.match("[^,]*, ", text):
        return loose_cells(text, ",")
    return [cell.strip() for cell in re.split(",(?! )", text)]


def with_dandas(cells: list[str], width: int | None = None) -> list[str]:
    """Rejoin the cells that were split at a `|` that stands for the full stop of Indic scripts.

    Such a mark follows an Indic letter, and comes before a space or the cell's end. Given a
    `width`, an Indic text in the last column also gets all the cells after it.
    """
    # Some lists have spaces around every delimiter.
    if len(cells) < 3 or (cells[1].startswith(" ") and width is None):
        return cells
    joined = cells[:2]
    for cell in cells[2:]:
        is_full_stop = _ENDS_IN_INDIC.search(joined[-1]) and cell[:1] in ("", " ")
        if is_full_stop or (len(joined) == width and _INDIC.search(joined[-1])):
            joined[-1] += f"|{cell}"
        else:
            joined.append(cell)
    return joined


def unwrapped(text: str, outer_delimiter: str) -> str:
    """Return a line of a pipe list as it was before a spreadsheet saved it as CSV."""
    cells = _quoted_or_plain(text, outer_delimiter, skip_spaces=False)
    while cells and not cells[-1]:
        cells.pop()
    return outer_delimiter.join(cells)


def _quoted_or_plain(text: str, delimiter: str, skip_spaces: bool = True) -> list[str]:
    cells = None
    with suppress(csv.Error):
        cells = split_quoted(text, delimiter, skip_spaces)
    return cells or text.split(delimiter)
