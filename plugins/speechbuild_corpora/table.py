import codecs
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from speechbuild import BadRow, RecipeError, Url, Utterance
from speechbuild_corpora.reading.columns import AUDIO, ROW_ALIASES, TEXTS
from speechbuild_corpora.reading.files import (
    AUDIO_EXTENSIONS,
    Places,
    Root,
    is_audio,
    locate,
    root_of,
)
from speechbuild_corpora.reading.lists import recognise_lists
from speechbuild_corpora.reading.numbers import NumberColumns
from speechbuild_corpora.reading.parts import SourceSettings, names_a_split
from speechbuild_corpora.reading.path_ids import IdMaker, PathIds
from speechbuild_corpora.reading.remote import FileChecker
from speechbuild_corpora.reading.rows import Row, RowSource, listed_row
from speechbuild_corpora.reading.sheet import Quotes, Sheet


class Table(RowSource):
    """CSV, TSV or pipe-separated files, with a header or as path|text|speaker."""

    name = "table"
    recognition_order = 2

    #: The tables.
    path: Places
    #: What audio paths are relative to; by default each table's folder.
    audio_root: Url | Path | None = None
    #: The header of each field, or for a file without one, the fields in order.
    columns: dict[str, str | None] | tuple[str, ...] = Field(default_factory=dict)
    #: The character between cells. By default a tab, `|`, `;` or `,`, whichever the file uses.
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n]$')
    #: Whether quote marks follow CSV's rules or are text.
    quotes: Quotes = "auto"
    #: `,` reads the comma in a number as a decimal mark.
    decimal: Literal["auto", ","] = "auto"
    #: Such as `cp1252`. By default UTF-8 or UTF-16.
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
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise delimited files whose first rows name audio that exists."""
        # LJ Speech's layout, but with speakers. Its rows name their audio by an id.
        metadata = path if path.is_file() else path / "metadata.csv"
        for columns in (["audio", "text", "speaker"], {"audio": "id"}):
            settings: SourceSettings = {"path": metadata, "audio_root": metadata.parent / "wavs"}
            settings |= {"columns": columns, "delimiter": "|"}
            with suppress(RecipeError, FileNotFoundError):
                first = metadata.name == "metadata.csv" and next(cls(**settings).utterances(), None)
                if isinstance(first, Utterance) and os.path.isfile(first.recording.path):
                    return [settings]
        return recognise_lists(cls, path, (".csv", ".tsv", ".psv", ".txt", ".list"))

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row of each table."""
        return self._rows(PathIds(self._rows, self.audio_root is not None))

    def _rows(self, make_id: IdMaker) -> Iterator[Utterance | BadRow]:
        for file in self._finder.expand_places(self.path):
            folders = set()
            for row in self._read(file, root_of(self.audio_root or file.parent), make_id):
                folders.add((row.id or "").rpartition("/")[0])
                yield row
            # Hugging Face takes the splits of one metadata.csv from its clips' folders.
            named = {part for each in folders for part in each.split("/") if names_a_split(part)}
            is_metadata = os.path.splitext(file.name)[0] == "metadata"
            if named and is_metadata:
                self._parts |= named
            else:
                self._parts.add(file.name)

    def _read(self, file: Path | Url, root: Root, make_id: IdMaker) -> Iterator[Utterance | BadRow]:
        dialect: Any = {
            "delimiter": self.delimiter,
            "quotes": self.quotes,
            "encoding": self.encoding,
        }
        sheet = Sheet(file, AUDIO, ROW_ALIASES, self.columns, **dialect)
        others = [name for name in sheet.names if name not in TEXTS]
        cells = (item[1] for item in sheet.rows() if not isinstance(item, BadRow))
        numbers = NumberColumns(cells, others, self.decimal == "," or sheet.delimiter == ";")
        is_file = FileChecker().is_file

        def rows() -> Iterator[Row | BadRow]:
            for item in sheet.rows():
                if isinstance(item, BadRow):
                    yield item
                    continue
                origin, cells = item
                typed = {name: numbers.value(name, cells[name]) for name in others if name in cells}
                row: dict[str, Any] = cells | typed
                row[AUDIO] = _with_extension(root, row[AUDIO], is_file)
                yield listed_row(row, root, origin, make_id)

        return self._cut(rows(), self.columns, numbers.comma_is_decimal)


def _with_extension(root: Root, written: str, is_file: Callable[[str], bool]) -> str:
    # An extension goes before the query of a signed URL.
    stem, mark, query = written, "", ""
    if written.startswith(("http://", "https://")):
        stem, mark, query = written.partition("?")
    if not written or is_audio(stem) or is_file(locate(root, written)):
        return written
    names = (stem + extension + mark + query for extension in AUDIO_EXTENSIONS)
    return next((name for name in names if is_file(locate(root, name))), written)
