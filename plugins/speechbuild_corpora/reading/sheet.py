"""Reads a delimited file as people save it. guessing/ decides what its settings leave open."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import Literal

from speechbuild import BadRow, Origin, Url
from speechbuild_corpora.guessing import dialect
from speechbuild_corpora.guessing.columns import (
    FileTest,
    check_listed,
    choose_headers,
    name_columns,
)
from speechbuild_corpora.guessing.values import Column, are_paths, names_audio
from speechbuild_corpora.reading import records
from speechbuild_corpora.reading.columns import AUDIO, Aliases, field_names, plain_name
from speechbuild_corpora.reading.lines import Line, file_error, is_comment, read_lines

Quotes = Literal["auto", "csv", "text"]
Columns = Mapping[str, str | None] | Sequence[str]

_LINES_SAMPLED = 200
_KEYED = (AUDIO, "text")
# The rule under a Markdown table's header.
_RULE = re.compile(r"[\s|:]*---[\s|:-]*")


class Sheet:
    """A delimited file. Its first lines decide whatever the arguments leave open.

    `key` is the field that every row must have. `exist` lets a column of bare ids be the audio.
    """

    def __init__(
        self,
        path: Path | Url,
        key: str,
        aliases: Aliases,
        columns: Columns,
        *,
        delimiter: str | None = None,
        quotes: Quotes = "auto",
        encoding: str | None = None,
        outer_delimiter: str | None = None,
        exist: FileTest = lambda column: False,
    ) -> None:
        self._path, self._key, self._encoding = path, key, encoding
        self._quotes = quotes
        head = list(islice(read_lines(path, encoding), _LINES_SAMPLED))
        lines = [item for item in head if not isinstance(item, BadRow)]
        if outer_delimiter is None and delimiter in (None, "|"):
            outer_delimiter = dialect.guess_outer_delimiter([text for _, text in lines])
        self.outer_delimiter = outer_delimiter
        lines = list(map(self._unwrapped, lines))
        if delimiter is None and key == AUDIO and columns in ({}, _KEYED):
            texts = [text for _, text in lines if not is_comment(text)]
            delimiter = dialect.guess_key_delimiter(texts, exist)
            if delimiter:
                columns = _KEYED
            if delimiter and quotes == "auto" and not all(text[-1] == '"' for text in texts):
                self._quotes = "text"
        delimiters = delimiter or dialect.DELIMITERS
        self.delimiter, self.header, self._last_above = self._top(
            lines, delimiters, aliases, columns
        )
        self._first_rows = [line for line in lines if self._is_row(line)]
        #: The columns of the first rows.
        self.sample = self._sample()
        #: The field of each column.
        self.names = list(columns) if isinstance(columns, Sequence) else []
        try:
            if self.header or self._first_rows or (head and not self.names):
                self.names = self._name_columns(aliases, columns, exist)
        except ValueError as error:
            if isinstance(head[0], BadRow):
                raise file_error(head[0].origin, head[0].detail) from None
            line = self._last_above if self.header else (self._first_rows or lines)[0][0].line
            raise file_error(Origin(path, line), str(error)) from None

    @cached_property
    def quotes(self) -> Quotes:
        """Between tabs or pipes a quote mark is text, unless a CSV writer plainly put it there."""
        if self._quotes != "auto":
            return self._quotes
        if self.delimiter in ",;" or not self.names:
            return "csv"
        if any(self._key_cell(text).startswith('"') for _, text in self._first_rows[:1]):
            return "csv"
        return "csv" if dialect.shows_quoting(self._records("csv"), self.delimiter) else "text"

    def rows(self) -> Iterator[tuple[Origin, dict[str, str]] | BadRow]:
        """Yield each row's origin and its cells by field, or a BadRow.

        Cells that a short row lacks are empty. A column without a name counts only where it is
        filled.
        """
        width = len(self.names)
        unnamed = [name for at, name in enumerate(self.names, 1) if name == f"column_{at}"]
        for record in self._records(self.quotes):
            if isinstance(record, BadRow):
                yield record
                continue
            if self._is_noise(record.text):
                continue
            cells = record.cells
            if len(cells) > width and self.delimiter == "|":
                cells = records.with_dandas(cells, width if "text" in self.names[-1] else None)
            elif self.delimiter in dialect.KEY_DELIMITERS and self.names[-1] == "text":
                cells = [*cells[: width - 1], self.delimiter.join(cells[width - 1 :])]
            cells = [cell.strip() for cell in cells]
            # Spreadsheets add empty rows and cells, and `cat` repeats the header.
            if any(cells[width:]):
                yield BadRow(
                    record.origin,
                    f"it has {len(cells)} cells, and the table {width} columns. Is there a "
                    f"{self.delimiter!r} in a cell that is not in quote marks?",
                )
            elif any(cells) and cells != self.header:
                cells += [""] * (width - len(cells))
                row = dict(zip(self.names, cells, strict=False))
                for name in unnamed:
                    if not row[name]:
                        del row[name]
                yield record.origin, row

    def _top(
        self, lines: list[Line], delimiters: str, aliases: Aliases, columns: Columns
    ) -> dialect.Top:
        chosen = columns.get(self._key) if isinstance(columns, Mapping) else None
        key = [plain_name(chosen)] if chosen else [self._key, *aliases.get(self._key, ())]
        known = {name for field, others in aliases.items() for name in (field, *others)}
        top = dialect.guess_top(lines, delimiters, key, known)
        # Between spaces, the words of any sentence might pass for headers.
        if top.delimiter in dialect.KEY_DELIMITERS and columns == _KEYED:
            is_header = top.header and known.issuperset(map(plain_name, top.header))
            return top if is_header else dialect.Top(top.delimiter, [], 0)
        # A recipe that lists the columns says there is no header, unless a name is known.
        is_doubtful = top.header and known.isdisjoint(map(plain_name, top.header))
        if is_doubtful and not isinstance(columns, Mapping):
            return dialect.Top(top.delimiter, [], top.last_line - 1)
        return top

    def _sample(self) -> list[Column]:
        table = [records.loose_cells(text, self.delimiter) for _, text in self._first_rows]
        if self.delimiter == "," and not self.header:
            table = [records.with_commas(text) for _, text in self._first_rows]
        # Other lines are faults, or the rest of a cell of several lines.
        table = [cells for cells in table if any(map(names_audio, cells))] or table
        table = [cells for cells in table if any(cells) and cells != self.header]
        columns: list[Column] = list(zip_longest(*table, fillvalue=""))
        while columns and not any(columns[-1]):
            columns.pop()
        return columns + [[""] * len(table)] * (len(self.header) - len(columns))

    def _name_columns(self, aliases: Aliases, columns: Columns, exist: FileTest) -> list[str]:
        if not isinstance(columns, Mapping):
            check_listed(columns, self.sample, exist)
            return list(columns)
        if self.header:
            plain = field_names(self.header, {}, {})
            table = dict(zip(plain, self.sample, strict=False))
            names = field_names(self.header, {}, choose_headers(table, aliases, columns, exist))
            if self._key in names:
                return names
        elif self._key == AUDIO and not any(columns.values()):
            return name_columns(self.sample, exist)
        wanted = columns.get(self._key) or self._key
        first = self.delimiter.join(self.header or [column[0] for column in self.sample])
        raise ValueError(f"no header has a column {wanted!r}; the file begins {first!r:.80}.")

    def _records(self, quotes: Quotes) -> Iterator[records.Record | BadRow]:
        lines = (
            item if isinstance(item, BadRow) else self._unwrapped(item)
            for item in read_lines(self._path, self._encoding, keep_blank=True)
            if self._is_below_top(item)
        )
        if quotes == "csv":
            return records.quoted_records(lines, self.delimiter, self._looks_like_a_row)
        return records.plain_records(lines, self.delimiter)

    def _is_below_top(self, item: Line | BadRow) -> bool:
        if isinstance(item, BadRow):
            return not self.header or (item.origin.line or 0) > self._last_above
        return (item[0].line or 0) > self._last_above

    def _unwrapped(self, line: Line) -> Line:
        if self.outer_delimiter:
            return line[0], records.unwrapped(line[1], self.outer_delimiter)
        return line

    def _is_row(self, line: Line) -> bool:
        return self._is_below_top(line) and not is_comment(line[1]) and not _RULE.fullmatch(line[1])

    def _is_noise(self, text: str) -> bool:
        if is_comment(text):
            # A first column of text may well begin with a #.
            return self.names[0] == self._key or not self._looks_like_a_row(text)
        return "---" in text and _RULE.fullmatch(text) is not None

    def _key_cell(self, text: str) -> str:
        cells, at = text.split(self.delimiter), self.names.index(self._key)
        return cells[at].strip() if at < len(cells) else ""

    def _looks_like_a_row(self, text: str) -> bool:
        key = self._key_cell(text).strip('"')
        if self._has_extensions:
            return names_audio(key)
        return text.count(self.delimiter) >= len(self.names) - 1 and len(key.split()) == 1

    @cached_property
    def _has_extensions(self) -> bool:
        return self._key == AUDIO and any(map(are_paths, self.sample))
