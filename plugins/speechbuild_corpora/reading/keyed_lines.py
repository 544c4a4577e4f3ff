"""Reads lists whose lines are an id and a value, such as Kaldi's `text`."""

from collections.abc import Iterator
from itertools import chain

from speechbuild import BadRow
from speechbuild_corpora.guessing.dialect import shows_quoting
from speechbuild_corpora.reading.lines import Line, StrPath, is_comment, read_lines
from speechbuild_corpora.reading.records import Record, quoted_records


def read_keyed_lines(path: StrPath, sign: str = '\t"') -> Iterator[Line | BadRow]:
    """Yield each line but for comments, without the quoting of a spreadsheet or a CSV writer.

    A list is quoted if an id is, or if every quote mark between its tabs is where a CSV writer puts
    one. That is looked into only once a line has `sign`, since it takes another pass.
    """
    lines, is_plain = _without_comments(path), False
    for item in lines:
        if isinstance(item, BadRow) or '"' not in item[1]:
            yield item
            continue
        is_quoted = item[1].startswith('"')
        if not (is_quoted or is_plain) and sign in item[1]:
            is_quoted = shows_quoting(_records(_without_comments(path)), "\t")
            is_plain = not is_quoted
        if is_quoted:
            yield from _unquoted(chain([item], lines))
            return
        yield item


def _without_comments(path: StrPath) -> Iterator[Line | BadRow]:
    for item in read_lines(path):
        if isinstance(item, BadRow) or not is_comment(item[1]):
            yield item


def _records(lines: Iterator[Line | BadRow]) -> Iterator[Record | BadRow]:
    return quoted_records(lines, "\t", is_row=lambda line: "\t" in line)


def _unquoted(lines: Iterator[Line | BadRow]) -> Iterator[Line | BadRow]:
    for record in _records(lines):
        if isinstance(record, BadRow):
            yield BadRow(record.origin, record.detail.partition(". See")[0])
        elif any(map(str.strip, record.cells)):
            yield record.origin, "\t".join(record.cells)
