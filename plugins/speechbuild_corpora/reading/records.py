"""Splits the lines of a table into cells. One stray quote mark must not swallow the next rows."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from speechbuild import BadRow, Origin
from speechbuild_corpora.reading.lines import Line

_MAX_LINES_IN_A_CELL = 100


class Record(NamedTuple):
    origin: Origin
    text: str
    cells: list[str]


def plain_records(lines: Iterable[Line | BadRow], delimiter: str) -> Iterator[Record | BadRow]:
    for item in lines:
        yield item if isinstance(item, BadRow) else Record(*item, item[1].split(delimiter))


def quoted_records(
    lines: Iterable[Line | BadRow], delimiter: str, is_row: Callable[[str], bool]
) -> Iterator[Record | BadRow]:
    """As CSV has it. But a cell never runs on from one line that `is_row` into another."""
    rest, ahead = iter(lines), deque[Line | BadRow]()
    while item := (ahead.popleft() if ahead else next(rest, None)):
        if isinstance(item, BadRow):
            yield item
            continue
        origin, text = item
        taken: list[Line | BadRow] = []
        try:
            while (cells := split_quoted(text, delimiter)) is None:
                if following := (ahead.popleft() if ahead else next(rest, None)):
                    taken.append(following)
                if (
                    not isinstance(following, tuple)
                    or len(taken) > _MAX_LINES_IN_A_CELL
                    or (is_row(item[1]) and is_row(following[1]))
                ):
                    raise csv.Error("one opens a cell and is never closed")
                text += f"\n{following[1]}"
            yield Record(origin, text, cells)
        except csv.Error as error:
            ahead.extendleft(reversed(taken))
            yield BadRow(origin, f"its quote marks are not CSV's: {error}. See `quotes: text`.")


def split_quoted(text: str, delimiter: str) -> list[str] | None:
    """None if a quoted cell is still open at the end."""
    if '"' not in text:
        return text.split(delimiter)
    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        if "end of data" in str(error):
            return None
        raise


def shows_quoting(records: Iterable[Record | BadRow], delimiter: str) -> bool:
    """Whether every quote mark is where a CSV writer puts one, and some cell had need of them."""
    between = re.escape(delimiter)
    cell = rf'(?:"(?:[^"]++|"")*+"|[^"{between}]*+)'
    as_written, needed = re.compile(rf"{cell}(?:{between}{cell})*+"), False
    # Between tabs, Excel quotes the cells that have a comma too.
    for_commas: set[bool] = set()
    for record in records:
        if isinstance(record, BadRow):
            if "quote" in record.detail:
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
