"""Writes samples to Parquet files whose columns Hugging Face's `datasets` understands."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from speechbuild import DatasetError, Export, RecipeError
from speechbuild_huggingface import orpheus

_AUDIO = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_ORPHEUS_COLUMNS = {
    "input_ids": pa.list_(pa.int32()),
    "labels": pa.list_(pa.int32()),
    "attention_mask": pa.list_(pa.int8()),
}
_ROW_GROUP_BYTES = 1 << 26
_ROW_GROUP_ROWS = 1000

#: The samples of one row group, by their rows in the index.
RowGroup = dict[int, dict[str, Any]]


class ParquetWriter:
    """Writes columns of scalars, numbers, audio and arrays, then `json` and Orpheus's rows."""

    def __init__(self, export: Export, orpheus_tokenizer: Any) -> None:
        self._export = export
        self._tokenizer = orpheus_tokenizer
        self._stored_fields = export.stored_fields
        self._scalars = _scalar_columns(export)
        #: For each number that the reader gives, whether any sample has a list of them.
        self._numbers = {
            name: _has_lists(export.dataset.index, numbering.field)
            for name, numbering in export.dataset.numberings.items()
            if name not in self._scalars.column_names
        }
        self._array_types = {name: self._array_type(name) for name in self._stored_fields}
        self._schema = self._make_schema()

    def write(self, path: Path, rows: list[int]) -> None:
        """Write the samples in these rows of the index to one file."""
        with open(path, "wb") as file, pyarrow.parquet.ParquetWriter(file, self._schema) as writer:
            for group in self._read_row_groups(rows):
                writer.write_table(self._make_table(group))

    def _array_type(self, name: str) -> pa.DataType:
        dimensions = self._stored_fields[name].dimensions
        if dimensions is None:
            return _AUDIO
        dtype = np.dtype(self._export.dataset.info["fields"][name]["dtype"])
        if dtype.kind == "c":
            raise RecipeError(f"Parquet cannot hold {name}, whose numbers are complex")
        column_type = pa.from_numpy_dtype(dtype)
        for _ in range(dimensions):
            column_type = pa.list_(column_type)
        return column_type

    def _make_schema(self) -> pa.Schema:
        types = {column.name: column.type for column in self._scalars.schema}
        for name, has_lists in self._numbers.items():
            types[name] = pa.list_(pa.int64()) if has_lists else pa.int64()
        types |= self._array_types
        added = {"json": pa.string()}
        if self._tokenizer:
            added |= _ORPHEUS_COLUMNS
        types = {self._export.field_name(name, added): each for name, each in types.items()} | added
        features = {name: {"_type": "Audio"} for name, each in types.items() if each == _AUDIO}
        return pa.schema(types, {"huggingface": json.dumps({"info": {"features": features}})})

    def _read_row_groups(self, rows: list[int]) -> Iterator[RowGroup]:
        group: RowGroup = {}
        size = 0
        for row, sample in zip(rows, self._export.samples(rows, decode_audio=False), strict=True):
            group[row] = sample
            for value in sample.values():
                if isinstance(value, bytes):
                    size += len(value)
                elif isinstance(value, np.ndarray):
                    size += value.nbytes
            if size >= _ROW_GROUP_BYTES or len(group) == _ROW_GROUP_ROWS:
                yield group
                group, size = {}, 0
        if group:
            yield group

    def _make_table(self, group: RowGroup) -> pa.Table:
        """Return the table of a row group, with its columns in the order of the schema."""
        samples = list(group.values())
        # `take` on the whole table would first join its chunks.
        first_row = min(group)
        scalars = self._scalars.slice(first_row).take([row - first_row for row in group])
        columns: list[Any] = list(scalars.columns)
        for name, has_lists in self._numbers.items():
            values = [sample[name] for sample in samples]
            columns.append([_as_list(value) for value in values] if has_lists else values)
        for name, column_type in self._array_types.items():
            if column_type == _AUDIO:
                columns.append([self._audio_cell(sample, name) for sample in samples])
            else:
                cells = [_array_cell(sample, name, column_type) for sample in samples]
                columns.append(pa.concat_arrays(cells))
        # The index rounds a number among floats, and has its own columns for lengths.
        columns.append([_scalars_as_json(sample) for sample in samples])
        if self._tokenizer:
            ids = [self._orpheus_row(sample) for sample in samples]
            masks = [None if row is None else np.ones(len(row), np.int8) for row in ids]
            columns += [ids, ids, masks]
        return pa.Table.from_arrays(columns, schema=self._schema)

    def _audio_cell(self, sample: dict[str, Any], field: str) -> dict[str, Any] | None:
        if not isinstance(sample.get(field), bytes):
            return None
        path = f"{sample['key']}.{self._stored_fields[field].member}"
        return {"bytes": sample[field], "path": path}

    def _orpheus_row(self, sample: dict[str, Any]) -> Any:
        if not isinstance(sample.get("snac"), np.ndarray):
            return None
        return orpheus.make_row(sample, self._tokenizer).astype(np.int32)


def _scalar_columns(export: Export) -> pa.Table:
    """Return the index's scalars, with `source` renamed and any speakers under that name too.

    Notebooks that fine-tune Orpheus put a row's `source` before its text, as the voice.
    """
    index, arrays = export.dataset.index, export.stored_fields
    left_out = {"shard", "members", *arrays, *(f"{name}_len" for name in arrays)}
    scalars = index.drop_columns(left_out.intersection(index.column_names))
    column = scalars.column_names.index("source")
    scalars = scalars.set_column(column, export.unused_name("source_name"), scalars["source"])
    if any(scalars["speaker"].unique().to_pylist()):
        scalars = scalars.append_column("source", scalars["speaker"])
    return scalars


def _has_lists(index: pa.Table, field: str) -> bool:
    """Return whether any sample's value of a field is a list, which the index has as JSON text."""
    if field == "speaker" or field not in index.column_names:
        return False
    return any(_is_json_list(value) for value in index[field].unique().to_pylist())


def _is_json_list(value: Any) -> bool:
    try:
        return isinstance(json.loads(value), list)
    except (TypeError, ValueError):
        return False


def _as_list(number: int | list[int]) -> list[int]:
    if isinstance(number, list):
        return number
    return [number] if number >= 0 else []


def _scalars_as_json(sample: dict[str, Any]) -> str:
    scalars = {
        name: value for name, value in sample.items() if not isinstance(value, bytes | np.ndarray)
    }
    return json.dumps(scalars, ensure_ascii=False)


def _array_cell(sample: dict[str, Any], field: str, column_type: pa.DataType) -> pa.Array:
    """Return one array as nested lists, without making a Python object of each number."""
    array = sample.get(field)
    if not isinstance(array, np.ndarray):
        return pa.nulls(1, column_type)
    nested = pa.array(array.ravel().astype(array.dtype.newbyteorder("="), copy=False))
    for axis in reversed(range(array.ndim)):
        offsets = np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis]
        nested = pa.ListArray.from_arrays(offsets.astype(np.int32), nested)
    if nested.type != column_type:
        raise DatasetError(
            f"the {field} of {sample['id']!r} has {array.ndim} dimensions, unlike that of others. "
            "A column of Parquet cannot hold both."
        )
    return nested
