"""Reads a delimited file as people save it: finds its header, its delimiter and its quoting."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import dropwhile, islice
from pathlib import Path
from typing import Literal

from speechbuild import BadRow, Origin, RecipeError, Url
from speechbuild_corpora.reading import records
from speechbuild_corpora.reading.columns import AUDIO, Aliases, are_names, field_names, plain_name
from speechbuild_corpora.reading.files import AUDIO_EXTENSIONS, is_audio
from speechbuild_corpora.reading.lines import Line, file_error, read_lines

Quotes = Literal["auto", "csv", "text"]
Columns = Mapping[str, str | None] | Sequence[str]

_DELIMITERS = "\t|;,"
_LINES_SEARCHED = 30
_AFTER_AUDIO = re.compile(
    rf"(?:{'|'.join(map(re.escape, AUDIO_EXTENSIONS))})\"? *([{_DELIMITERS}]|$)", re.IGNORECASE
)
_FILE_LIST = (AUDIO, "text", "speaker")


class Sheet:
    """A delimited file whose header, delimiter and quoting are found from its first lines.

    `key` is the field that every row must have, by which the header is known. `published_with` is a
    delimiter beside which a corpus's publisher means quote marks as text.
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
        published_with: str | None = None,
    ) -> None:
        self._published_with = published_with
        self._path, self._key, self._quotes, self._encoding = path, key, quotes, encoding
        self._delimiters = delimiter or _DELIMITERS
        self.header: list[str] = []
        self._header_line = 0
        head = list(islice(read_lines(path, encoding), _LINES_SEARCHED))
        self._head = [item for item in head if not isinstance(item, BadRow)]
        self._has_extensions = key == AUDIO and any(_AFTER_AUDIO.search(t) for _, t in self._head)
        #: The field of each column.
        self.names: list[str] = []
        self.delimiter = self._delimiters[0]
        if not isinstance(columns, Mapping):
            self.names = list(columns)
            self.delimiter = max(self._delimiters, key=self._lines_that_fit)
            if published_with and any(published_with in text for _, text in self._head):
                self.delimiter = published_with
        elif not self._find_header(aliases, columns) and head:
            if isinstance(head[0], BadRow):
                raise file_error(head[0].origin, head[0].detail)
            self._take_as_file_list(columns)

    def rows(self) -> Iterator[tuple[Origin, dict[str, str]] | BadRow]:
        """Yield each row's origin and its cells by field, or a BadRow.

        Cells that a short row lacks are empty. A column without a header counts only where it is
        filled.
        """
        width = len(self.names)
        unnamed = [
            name for name, header in zip(self.names, self.header, strict=False) if not header
        ]
        for record in self._records(self._is_quoted):
            if isinstance(record, BadRow):
                yield record
                continue
            cells = [cell.strip() for cell in record.cells]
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

    @cached_property
    def _is_quoted(self) -> bool:
        """Between tabs or pipes a quote mark is text, unless a CSV writer plainly put it there."""
        if self._quotes != "auto" or not self.names:
            return self._quotes == "csv"
        if self.delimiter in ",;":
            return True
        first = [text for at, text in self._head if (at.line or 0) >= self._header_line][:2]
        if any(self._key_cell(text).startswith('"') for text in first):
            return True
        if self.delimiter == self._published_with:
            return False
        return records.shows_quoting(self._records(quoted=True), self.delimiter)

    def _records(self, quoted: bool) -> Iterator[records.Record | BadRow]:
        def is_above(item: Line | BadRow) -> bool:
            origin = item.origin if isinstance(item, BadRow) else item[0]
            return (origin.line or 0) <= self._header_line

        lines = dropwhile(is_above, read_lines(self._path, self._encoding, keep_blank=True))
        if quoted:
            return records.quoted_records(lines, self.delimiter, self._looks_like_a_row)
        return records.plain_records(lines, self.delimiter)

    def _key_cell(self, text: str) -> str:
        cells, at = text.split(self.delimiter), self.names.index(self._key)
        return cells[at].strip() if at < len(cells) else ""

    def _looks_like_a_row(self, text: str) -> bool:
        key = self._key_cell(text).strip('"')
        is_whole = text.count(self.delimiter) >= len(self.names) - 1
        if self._has_extensions:
            return is_audio(key)
        return is_whole and len(key.split()) == 1

    def _lines_that_fit(self, delimiter: str) -> int:
        return sum(1 < len(_cells(text, delimiter)) <= len(self.names) for _, text in self._head)

    def _find_header(self, aliases: Aliases, mapped: Mapping[str, str | None]) -> bool:
        """Look for the header, and tell whether there is one.

        Of the lines that name the key, the header has the most cells. What is above it is a title.
        """
        chosen = mapped.get(self._key)
        known = {plain_name(chosen)} if chosen else {self._key, *aliases.get(self._key, ())}
        found: list[tuple[Origin, str, list[str]]] = []
        for origin, text in self._head:
            # The header is above the first row, which only an extension can tell from a title.
            if self._has_extensions:
                if _AFTER_AUDIO.search(text):
                    break
            elif any(sum(map(bool, cells)) > 1 for _, _, cells in found):
                break
            splits = [(origin, each, _cells(text, each)) for each in self._delimiters]
            found += [each for each in splits if known.intersection(map(plain_name, each[2]))]
        if not found:
            return False
        origin, self.delimiter, self.header = max(found, key=lambda each: sum(map(bool, each[2])))
        self._header_line = origin.line or 0
        try:
            self.names = field_names(self.header, aliases, mapped)
        except ValueError as error:
            raise file_error(origin, str(error)) from None
        if self._key not in self.names:
            raise file_error(origin, f"`columns` leaves no column for the {self._key}")
        return True

    def _take_as_file_list(self, mapped: Mapping[str, str | None]) -> None:
        """Read the file as path|text|speaker with no header, or raise RecipeError."""
        matches = ((line, _AFTER_AUDIO.search(line[1])) for line in self._head)
        rows = [(line, found) for line, found in matches if found]
        if mapped or self._key != AUDIO or not rows:
            raise self._no_header(mapped)
        (origin, text), found = rows[0]
        # Take the delimiter after the path, or else any. A line with none is a bare path.
        marks = [
            each
            for each in (found[1], *"\t|")
            if each and each in text and each in self._delimiters
        ]
        if marks:
            self.delimiter = marks[0]
        table = [_cells(text, self.delimiter) for (_, text), _ in rows]
        widths = [max(at for at, cell in enumerate(cells, 1) if cell) for cells in table]
        width = max(sorted(set(widths), reverse=True), key=widths.count)
        above = [text for at, text in self._head if (at.line or 0) < (origin.line or 0)]
        if above and 1 < width <= sum(map(bool, _cells(above[-1], self.delimiter))):
            raise self._no_header(mapped)
        second_cells = [cells[1] for cells in table if len(cells) > 2]
        third_cells = [cells[2] for cells in table if len(cells) > 2]
        # The lists for VITS have path|speaker|text.
        is_swapped = width == 3 and are_names(second_cells, beside=third_cells)
        is_split_text = self.delimiter == "," and width == 3 and ", " in text and '"' not in text
        if width > len(_FILE_LIST) or not is_audio(table[0][0]) or is_swapped or is_split_text:
            raise file_error(
                origin,
                "there is no header, and the row does not look like path|text|speaker. Name the "
                "columns in order, as in `columns: [audio, speaker, text]`.",
            )
        self.names = list(_FILE_LIST[:width])

    def _no_header(self, mapped: Mapping[str, str | None]) -> RecipeError:
        origin, text = self._head[0]
        wanted = mapped.get(self._key) or self._key
        cause = f"no header has a column {wanted!r}; the file begins {text!r:.80}."
        if self._key == AUDIO:
            cause += " Choose with `columns: {audio: NAME}`, or name all: `columns: [audio, text]`."
        return file_error(origin, cause)


def _cells(text: str, delimiter: str) -> list[str]:
    cells = None
    with suppress(csv.Error):
        cells = records.split_quoted(text, delimiter)
    return [cell.strip() for cell in cells or text.split(delimiter)]
