import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from speechbuild import BadRow, Url
from speechbuild_corpora.reading.columns import AUDIO, ROW_ALIASES, TEXTS, as_fields, as_written
from speechbuild_corpora.reading.lines import Encoding
from speechbuild_corpora.reading.list_source import ListSource, OpenList, Record
from speechbuild_corpora.reading.lists import TABLES, recognise_lists
from speechbuild_corpora.reading.numbers import NumberColumns
from speechbuild_corpora.reading.parts import SourceSettings
from speechbuild_corpora.reading.sheet import Quotes, Sheet


class Table(ListSource):
    """CSV, TSV or pipe-separated files, with a header or without."""

    name = "table"
    recognition_order = 2

    #: The header of each field, or for a file without one, the fields in order.
    columns: dict[str, str | None] | tuple[str, ...] = Field(default_factory=dict)
    #: The character between cells. By default a tab, `|`, `;` or `,`, whichever the file uses.
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n]$')
    #: For a pipe list that a spreadsheet saved as CSV, the delimiter of that CSV.
    outer_delimiter: Literal[",", ";", "\t"] | None = None
    #: Whether quote marks follow CSV's rules or are text.
    quotes: Quotes = "auto"
    #: `,` reads the comma in a number as a decimal mark.
    decimal: Literal["auto", ","] = "auto"
    #: Such as `cp1252`. By default UTF-8 or UTF-16.
    encoding: Encoding = None

    @field_validator("columns")
    @classmethod
    def _name_the_audio(cls, columns: Any) -> Any:
        if isinstance(columns, Mapping):
            return dict(zip(as_fields(columns), columns.values(), strict=True))
        names = as_fields(columns)
        if AUDIO not in names or len(set(names)) < len(names):
            raise ValueError("should name each column once, and one of them `audio`")
        return names

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise delimited files whose first rows name audio that exists."""
        return recognise_lists(cls, path, TABLES)

    def _open(self, file: Path | Url) -> OpenList:
        sheet = Sheet(
            file,
            AUDIO,
            ROW_ALIASES,
            self.columns,
            delimiter=self.delimiter,
            quotes=self.quotes,
            encoding=self.encoding,
            outer_delimiter=self.outer_delimiter,
            exist=partial(self._has_audio, file),
        )
        others = [name for name in sheet.names if name not in TEXTS]
        rows = (item[1] for item in sheet.rows() if not isinstance(item, BadRow))
        numbers = NumberColumns(rows, others, self.decimal == "," or sheet.delimiter == ";")
        settings: SourceSettings = {
            "delimiter": sheet.delimiter,
            "outer_delimiter": sheet.outer_delimiter,
            "quotes": sheet.quotes,
            "columns": [as_written(name) for name in sheet.names],
        }
        if sheet.header:
            named = {*ROW_ALIASES, "start", "end", "channel"}
            headers = zip(sheet.names, sheet.header, strict=False)
            settings["columns"] = {as_written(f): each for f, each in headers if f in named}
        if isinstance(self.columns, Mapping) and self.columns:
            settings["columns"] = self.columns
        if numbers.comma_is_decimal:
            settings["decimal"] = ","
        return OpenList(_with_numbers(sheet, others, numbers), settings)


def _with_numbers(
    sheet: Sheet, names: list[str], numbers: NumberColumns
) -> Iterator[Record | BadRow]:
    for item in sheet.rows():
        if isinstance(item, BadRow):
            yield item
            continue
        origin, cells = item
        typed = {name: numbers.value(name, cells[name]) for name in names if name in cells}
        # SpeechBrain's older lists have a row's span among the options of its audio.
        if "wav_opts" in cells:
            span = dict(re.findall(r"(start|stop):(\d+)", cells["wav_opts"]))
            typed |= {"start": span.get("start"), "stop": span.get("stop")}
        yield origin, cells | typed
