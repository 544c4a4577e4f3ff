import codecs
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from speechbuild import BadRow, Utterance
from speechbuild_corpora.reading.columns import ALIASES, AUDIO, AUDIO_ALIASES, TEXTS
from speechbuild_corpora.reading.files import AUDIO_EXTENSIONS, Paths, expand, is_audio, locate
from speechbuild_corpora.reading.lists import recognise_lists
from speechbuild_corpora.reading.numbers import NumberColumns, seconds
from speechbuild_corpora.reading.parts import PartedSource, Settings
from speechbuild_corpora.reading.rows import utterance_of
from speechbuild_corpora.reading.sheet import Quotes, Sheet

_ALIASES = {
    **ALIASES,
    AUDIO: AUDIO_ALIASES,
    "offset": ("start", "start_time"),
    "end": ("end_time",),
}
_TIMES = ("offset", "end", "duration")


class Table(PartedSource):
    """CSV, TSV or pipe-separated files, with a header or as path|text|speaker."""

    name = "table"
    recognition_order = 2

    path: Paths
    #: What audio paths are relative to; by default each table's folder.
    audio_root: Path | None = None
    #: The header of each field, or for a file without one, the fields in order.
    columns: dict[str, str | None] | tuple[str, ...] = Field(default_factory=dict)
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n]$')
    quotes: Quotes = "auto"
    decimal: Literal["auto", ","] = "auto"
    encoding: str | None = None

    @field_validator("columns")
    @classmethod
    def _name_the_audio(cls, columns: Any) -> Any:
        def field(name: str) -> str:
            return AUDIO if name in ("audio", "path") else name

        if isinstance(columns, Mapping):
            return {field(name): header for name, header in columns.items()}
        names = tuple(map(field, columns))
        if AUDIO not in names or len(set(names)) < len(names):
            raise ValueError("should name each column once, and one of them `audio`")
        return names

    @field_validator("encoding")
    @classmethod
    def _know_the_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(codecs.lookup(encoding or "utf-8").name)
        except LookupError:
            raise ValueError("should be one that Python knows, such as cp1252") from None
        return encoding

    @classmethod
    def recognise(cls, path: Path) -> list[Settings]:
        return recognise_lists(cls, path, (".csv", ".tsv", ".psv", ".txt", ".list"))

    def utterances(self) -> Iterator[Utterance | BadRow]:
        for file in expand(self.path):
            self._parts.add(file.name)
            yield from self._read(file, os.path.abspath(self.audio_root or file.parent))

    def _read(self, file: Path, root: str) -> Iterator[Utterance | BadRow]:
        dialect: Any = {
            "delimiter": self.delimiter,
            "quotes": self.quotes,
            "encoding": self.encoding,
        }
        sheet = Sheet(file, AUDIO, _ALIASES, self.columns, **dialect)
        others = [name for name in sheet.names if name not in TEXTS]
        rows = (item[1] for item in sheet.rows() if not isinstance(item, BadRow))
        numbers = NumberColumns(rows, others, self.decimal == "," or sheet.delimiter == ";")
        times = _TIMES if "offset" in others else ("duration",)
        carried = [name for name in others if name not in times]
        for item in sheet.rows():
            if isinstance(item, BadRow):
                yield item
                continue
            origin, cells = item
            typed = {name: numbers.value(name, cells[name]) for name in carried if name in cells}
            row: dict[str, Any] = cells | typed
            row[AUDIO] = _with_extension(root, row[AUDIO])
            try:
                if "end" in times and (end := row.pop("end", None)):
                    row |= _span(row["offset"], end, numbers.comma_is_decimal)
            except ValueError as error:
                yield BadRow(origin, str(error), row.get("id") or None)
                continue
            yield utterance_of(row, root, origin, numbers.comma_is_decimal)


def _span(start: str, end: str, comma_is_decimal: bool) -> dict[str, float]:
    first = seconds(start, "offset", comma_is_decimal) or 0.0
    last = seconds(end, "end", comma_is_decimal) or 0.0
    if not last > first:
        raise ValueError(f"it ends at {end}, which is not after its start at {start or 0}")
    return {"offset": first, "duration": round(last - first, 9)}


def _with_extension(root: str, written: str) -> str:
    if not written or is_audio(written) or os.path.isfile(locate(root, written)):
        return written
    names = (written + extension for extension in AUDIO_EXTENSIONS)
    return next((name for name in names if os.path.isfile(locate(root, name))), written)
