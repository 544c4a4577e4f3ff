from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice
from pathlib import Path

from pydantic import Field, field_validator

from speechbuild import BadRow, Url
from speechbuild_corpora.guessing.columns import choose_headers
from speechbuild_corpora.guessing.values import as_cell
from speechbuild_corpora.reading.columns import (
    AUDIO,
    ROW_ALIASES,
    as_fields,
    as_written,
    field_names,
    plain_name,
)
from speechbuild_corpora.reading.json_rows import read_json_rows
from speechbuild_corpora.reading.lines import file_error
from speechbuild_corpora.reading.list_source import ListSource, OpenList, Record
from speechbuild_corpora.reading.lists import MANIFESTS, recognise_lists
from speechbuild_corpora.reading.nested_rows import flattened, may_be_nested
from speechbuild_corpora.reading.parts import SourceSettings
from speechbuild_corpora.reading.rows import ROWS_SAMPLED

# These may be in any letter case. Other keys stay as they are written.
_FIELDS = {*ROW_ALIASES, "offset", "end", "duration", "channel", "label"}


class Manifest(ListSource):
    """JSON Lines, a JSON array or SpeechBrain's JSON, with an audio file and any other columns."""

    name = "manifest"
    recognition_order = 1

    #: The key of each field, where its name does not tell.
    columns: dict[str, str | None] = Field(default_factory=dict)

    @field_validator("columns")
    @classmethod
    def _name_the_audio(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        return dict(zip(as_fields(columns), columns.values(), strict=True))

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise JSON lists whose first rows name audio that exists."""
        return recognise_lists(cls, path, MANIFESTS)

    def _open(self, file: Path | Url) -> OpenList:
        records = read_json_rows(file)
        head = list(islice(records, ROWS_SAMPLED))
        unflattened = (record[1] for record in head if not isinstance(record, BadRow))
        # This spares a plain manifest's rows the work.
        if any(AUDIO not in row or may_be_nested(row) for row in unflattened):
            head, records = list(flattened(head)), flattened(records)
        rows = [record for record in head if not isinstance(record, BadRow)]
        keys = {plain_name(key): key for _, row in rows for key in row}
        table = {name: [as_cell(row.get(key)) for _, row in rows] for name, key in keys.items()}
        chosen: dict[str, str | None] = {}
        try:
            if rows:
                exist = partial(self._has_audio, file)
                chosen = choose_headers(table, ROW_ALIASES, self.columns, exist)
                field_names(list(table), {}, chosen)
        except ValueError as error:
            raise file_error(rows[0][0], str(error)) from None
        columns = {as_written(field): key and keys.get(key, key) for field, key in chosen.items()}
        return OpenList(_renamed(chain(head, records), chosen), {"columns": columns})


def _renamed(
    records: Iterable[Record | BadRow], chosen: Mapping[str, str | None]
) -> Iterator[Record | BadRow]:
    keys: tuple[str, ...] = ()
    names = keys
    for record in records:
        if isinstance(record, BadRow):
            yield record
            continue
        origin, row = record
        if tuple(row) != keys:
            keys = tuple(row)
            names = _names_for(keys, chosen)
        if names != keys:
            row = dict(zip(names, row.values(), strict=True))
        yield origin, row


def _names_for(keys: tuple[str, ...], chosen: Mapping[str, str | None]) -> tuple[str, ...]:
    """Return the field for each key. Rows of one manifest need not have the same keys."""
    by_name = {plain_name(key): key for key in keys} | {key: key for key in keys}
    fields: dict[str, str] = {}
    for field, key in chosen.items():
        if key and plain_name(key) in by_name:
            fields[by_name[plain_name(key)]] = field
        if field in by_name and (key is None or field in fields.values()):
            fields.setdefault(by_name[field], f"source_{field}")
    for field in _FIELDS:
        if field not in fields.values() and chosen.get(field, field) is not None:
            spellings = (by_name.get(name) for name in (field, *ROW_ALIASES.get(field, ())))
            found = next((key for key in spellings if key and key not in fields), None)
            if found:
                fields[found] = field
    return tuple(fields.get(key, key) for key in keys)
