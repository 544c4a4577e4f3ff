"""Reads speechbuild's own Parquet export, whose column `json` has each sample's scalars."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speechbuild import BadRow, Origin, Recording, Utterance
from speechbuild_corpora.reading import parquet_files as parquet
from speechbuild_corpora.reading.numbers import stated_seconds
from speechbuild_corpora.reading.own_exports import OwnIds, remove_derived

_MARKS = {"audio", "id", "key", "bucket", "json", "source_name"}


def is_exported(path: Path) -> bool:
    """Tell whether a file has the columns of an export with audio."""
    return _MARKS.issubset(parquet.open_file(path).schema_arrow.names)


def read_ids(files: list[Path]) -> Iterator[Any]:
    """Yield the id of each sample in those of the files that are exports."""
    for path in filter(is_exported, files):
        yield from parquet.read_values(parquet.open_file(path), path, "id")


def read_rows(path: Path, own_ids: OwnIds) -> Iterator[Utterance | BadRow]:
    """Yield each sample. Its audio is cut already, whatever times its scalars carry."""
    file = parquet.open_file(path)
    members = parquet.audio_members(file, path, "audio")
    flat = {field.name for field in file.schema_arrow if not field.type.num_fields}
    columns = parquet.other_columns(file, path, flat - {"json", "source", "source_name"})
    for number, scalars in enumerate(parquet.read_values(file, path, "json")):
        origin = Origin(path, number + 1)
        try:
            fields = dict(json.loads(scalars))
        except (TypeError, ValueError):
            yield BadRow(origin, "its column `json` is not a JSON object")
            continue
        # Columns may have been added or corrected since, by a tool that knows nothing of `json`.
        for column, values in columns.items():
            if values[number] is not None and isinstance(fields.get(column), str | None):
                fields[column] = values[number]
        name = own_ids(fields.get("source"), fields.pop("id", None))
        stated = stated_seconds(fields.pop("duration", None))
        remove_derived(fields)
        if members[number]:
            yield Utterance(name, Recording(path, member=members[number]), fields, origin, stated)
        else:
            yield BadRow(origin, "its audio has no bytes", name)
