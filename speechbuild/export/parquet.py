"""Parquet files with a card, which Hugging Face's `datasets` loads as a folder."""

import json
import math
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from speechbuild.dataset import format, hub, orpheus
from speechbuild.dataset.reader import Dataset
from speechbuild.errors import DatasetError, RecipeError
from speechbuild.export.base import Exporter, Record, Rows
from speechbuild.report.rendering import as_markdown

_AUDIO = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
_FOR_ORPHEUS = ("input_ids", "labels", "attention_mask")
_GROUP_BYTES, _GROUP_ROWS = 1 << 26, 1000


class Parquet(Exporter):
    def __init__(self, dataset: Dataset, tokenizer: str | None) -> None:
        super().__init__(dataset)
        self._tokenizer = self._tokenizer_for_orpheus(tokenizer)
        self._taken = ("json", *(_FOR_ORPHEUS if self._tokenizer else ()))
        left_out = {"shard", "members", *self.forms, *(f"{name}_len" for name in self.forms)}
        self._scalars = self._with_voice_as_source(
            dataset.index.drop_columns(left_out.intersection(dataset.index.column_names))
        )
        self._columns = self._scalars.column_names
        #: For each number that the reader gives, whether any sample has several.
        self._numbers = {
            name: self._has_lists(field)
            for field, name, _ in dataset._numbers.scalars
            if name not in self._columns
        }
        self._schema = self._make_schema()

    def write(self, folder: Path, report: Callable[[int, int], None]) -> None:
        (folder / "data").mkdir()
        super().write(folder, report)
        info = self.dataset.info
        patterns = {split: f"data/{split}-{'[0-9]' * 6}.parquet" for split in info["splits"]}
        (folder / format.CARD).write_text(
            f"{hub.front_matter(info['name'], patterns)}\n\nExported by speechbuild. Give this "
            "folder to `datasets.load_dataset`. `dataset.json` has its steps and statistics.\n"
            + "".join(f"\n**Warning:** {as_markdown(each)}\n" for each in self.caveats),
            encoding="utf-8",
        )

    def write_split(self, folder: Path, split: str, parts: list[Rows]) -> None:
        for number, rows in enumerate(parts):
            with (
                open(folder / f"data/{split}-{number:06d}.parquet", "wb") as file,
                pyarrow.parquet.ParquetWriter(file, self._schema) as writer,
            ):
                for group in self._groups(rows):
                    writer.write_table(self._table(group))

    def _with_voice_as_source(self, scalars: pa.Table) -> pa.Table:
        """Return the table with `source` renamed, and any speakers under that name too.

        Notebooks that fine-tune Orpheus put a row's `source` before its text, as the voice.
        """
        at = scalars.column_names.index("source")
        scalars = scalars.set_column(at, self.unused("source_name"), scalars["source"])
        if not any(scalars["speaker"].unique().to_pylist()):
            return scalars
        return scalars.append_column("source", scalars["speaker"])

    def _groups(self, rows: Rows) -> Iterator[dict[int, Record]]:
        group, size = {}, 0
        for row, record in zip(rows.tolist(), self.records(rows), strict=True):
            group[row] = record
            size += sum(map(len, record.audio.values()))
            size += sum(each.nbytes for each in record.arrays.values())
            if size >= _GROUP_BYTES or len(group) == _GROUP_ROWS:
                yield group
                group, size = {}, 0
        yield from filter(None, [group])

    def _table(self, group: dict[int, Record]) -> pa.Table:
        """The columns are in the order of the schema."""
        records, first = list(group.values()), min(group)
        scalars = self._scalars.slice(first).take([row - first for row in group])
        columns: list[Any] = [scalars[name] for name in self._columns]
        for name, has_lists in self._numbers.items():
            values = [each.scalars[name] for each in records]
            columns.append([_listed(each) for each in values] if has_lists else values)
        for name, form in self.forms.items():
            if form.dimensions is None:
                columns.append([_audio(each, name, form.member) for each in records])
            else:
                kind = self._schema.field(len(columns)).type
                columns.append(pa.concat_arrays([_cell(each, name, kind) for each in records]))
        # The index rounds a number among floats, and has its own columns for lengths.
        columns.append([json.dumps(each.scalars, ensure_ascii=False) for each in records])
        if self._tokenizer:
            rows = [self._orpheus_row(each) for each in records]
            masks = [None if row is None else np.ones(len(row), np.int8) for row in rows]
            columns += [rows, rows, masks]
        return pa.Table.from_arrays(columns, schema=self._schema)

    def _orpheus_row(self, record: Record) -> Any:
        if "snac" not in record.arrays:
            return None
        return orpheus.row_of(record.scalars | record.arrays, self._tokenizer).astype(np.int32)

    def _make_schema(self) -> pa.Schema:
        types = {column.name: column.type for column in self._scalars.schema}
        for name, has_lists in self._numbers.items():
            types[name] = pa.list_(pa.int64()) if has_lists else pa.int64()
        for name, form in self.forms.items():
            dtype = np.dtype(self.dataset.info["fields"][name]["dtype"])
            if dtype.kind == "c":
                raise RecipeError(f"Parquet cannot hold {name}, whose numbers are complex")
            types[name] = _AUDIO if form.dimensions is None else pa.from_numpy_dtype(dtype)
            for _ in range(form.dimensions or 0):
                types[name] = pa.list_(types[name])
        types = {self.renamed(name, self._taken): kind for name, kind in types.items()}
        kinds = (pa.string(), *map(pa.list_, (pa.int32(), pa.int32(), pa.int8())))
        types |= zip(self._taken, kinds, strict=False)
        features = {name: {"_type": "Audio"} for name, kind in types.items() if kind == _AUDIO}
        return pa.schema(types, {"huggingface": json.dumps({"info": {"features": features}})})

    def _has_lists(self, field: str) -> bool:
        """The index has a list as JSON text."""
        index = self.dataset.index
        values = index[field].unique().to_pylist() if field in index.column_names else []
        return field != "speaker" and any(_is_list(each) for each in values)

    def _tokenizer_for_orpheus(self, name: str | None) -> Any:
        given = name or orpheus.shipped_tokenizer(self.dataset)
        if not self._has_orpheus_codes():
            if name:
                raise RecipeError(
                    f"--tokenizer is for Orpheus, and {self.dataset.path} has no SNAC codes of "
                    "three levels, laid out as frames or orpheus"
                )
            return None
        if not given:
            self.notes["there are no input_ids for Orpheus, since no --tokenizer was given"] = None
            return None
        if find_spec("transformers") is None:
            raise RecipeError("input_ids need an extra. Run: pip install 'speechbuild[models]'")
        from transformers import AutoTokenizer

        try:
            return AutoTokenizer.from_pretrained(given, trust_remote_code=False)
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise RecipeError(f"cannot load the tokenizer {given}: {cause}") from None

    def _has_orpheus_codes(self) -> bool:
        if "snac_len" not in self.dataset.index.column_names:
            return False
        first = self.dataset.index["snac_len"].is_valid().index(True).as_py()
        try:
            orpheus.audio_ids(self.dataset[first]["snac"])
        except DatasetError:
            return False
        return True


def _is_list(value: Any) -> bool:
    try:
        return isinstance(json.loads(value), list)
    except (TypeError, ValueError):
        return False


def _listed(number: int | list[int]) -> list[int]:
    return number if isinstance(number, list) else [number] * (number >= 0)


def _audio(record: Record, field: str, member: str) -> dict[str, Any] | None:
    path = f"{record.scalars['key']}.{member}"
    return {"bytes": record.audio[field], "path": path} if field in record.audio else None


def _cell(record: Record, field: str, kind: pa.DataType) -> pa.Array:
    """One array as nested lists, without making a Python object of each number."""
    if (array := record.arrays.get(field)) is None:
        return pa.nulls(1, kind)
    nested = pa.array(array.ravel().astype(array.dtype.newbyteorder("="), copy=False))
    for axis in reversed(range(array.ndim)):
        offsets = np.arange(math.prod(array.shape[:axis]) + 1) * array.shape[axis]
        nested = pa.ListArray.from_arrays(offsets.astype(np.int32), nested)
    if nested.type != kind:
        raise DatasetError(
            f"the {field} of {record.scalars['id']!r} has {array.ndim} dimensions, unlike that of "
            "others. A column of Parquet cannot hold both."
        )
    return nested
