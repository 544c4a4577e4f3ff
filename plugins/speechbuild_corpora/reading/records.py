"""Splits the lines of a table into cells. One stray quote mark must not swallow the next rows."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from speechbuild import BadRow, Origin
from speechbuild_corpora.reading.lines import Line

_MAX_LINES_IN_A_CELL = 100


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


def split_quoted(text: str, delimiter: str) -> list[str] | None:
    """Return the cells of a record, or None if a quoted cell is still open at its end."""
    if '"' not in text:
        return text.split(delimiter)
    reader = csv.reader([text, ""], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader)
    except csv.Error:
        # The reader asks for the second line only to go on with an open cell.
        if reader.line_num > 1:
            return None
        raise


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
