"""Reads a dataset's kept and dropped clips as columns, with the kept clips first.

A column's name is the user's text, which polars might take for a pattern. So columns are chosen by
their places, and held in dicts as series without names.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from speechbuild.dataset import format
from speechbuild.shards.review_files import DROPS, Contents

Columns = dict[str, pl.Series]

_TYPES = {"bool": pl.Boolean, "int64": pl.Int64, "float64": pl.Float64}
#: Columns of the index that are of no use in a table, or that are too large for one.
_UNSHOWN = ("key", "shard", "members", "bucket", "words")
_OF_A_DROP: dict[str, Any] = {
    **dict.fromkeys(("id", "source", "split", "origin", "step", "reason", "detail"), pl.String),
    **dict.fromkeys(("twin", "twin_source", "row", "recording"), pl.String),
    **dict.fromkeys(("duration", "start", "end"), pl.Float64),
    **dict.fromkeys(("may_keep", "is_left_out", "is_cut"), pl.Boolean),
    "channel": pl.Int32,
}


def read_kept(folder: Path) -> Columns:
    """Return the columns of the index that the table shows."""
    index = pl.scan_parquet(folder / format.INDEX, glob=False, hive_partitioning=False)
    names = index.collect_schema().names()
    places = [place for place, name in enumerate(names) if name not in _UNSHOWN]
    return _columns_of(index.select(pl.nth(places)).collect())


def read_drops(
    folder: Path, info: dict[str, Any], contents: Contents | None
) -> tuple[Columns, Columns]:
    """Return what is known of each drop, and the fields of its clip.

    Without the build's own files, the fields are just the scores in dropped.jsonl.
    """
    file, holder = folder / format.DROPPED, "scores"
    types = dict.fromkeys(format.scores_in(info), "float64")
    if contents:
        file, holder, types = folder / format.REVIEW / DROPS, "fields", contents.columns
    schema = dict(_OF_A_DROP)
    if types:
        schema[holder] = pl.Struct({name: _TYPES.get(types[name], pl.String) for name in types})
    frame = pl.DataFrame(schema=schema)
    if info["dropped"]:
        with open(file, "rb") as stream:
            frame = pl.read_ndjson(stream, schema=schema)
    drops = _columns_of(frame)
    fields = _columns_of(drops.pop(holder).struct.unnest()) if types else {}
    return drops, fields | {name: drops[name] for name in ("id", "source", "split", "duration")}


def joined(kept: Mapping[str, pl.Series], dropped: Mapping[str, pl.Series]) -> Columns:
    """Return each column of either part over both, with nulls where a part lacks the column."""
    columns = {}
    for name in {**kept, **dropped}:
        parts = [part.get(name, nulls(len(part["id"]))) for part in (kept, dropped)]
        types = {part.dtype for part in parts if part.null_count() < len(part)}
        common: Any = next(iter(types), pl.String)
        if len(types) > 1:
            common = pl.Float64 if all(each.is_numeric() for each in types) else pl.String
        columns[name] = pl.concat([part.cast(common) for part in parts], rechunk=False)
    return columns


def nulls(count: int) -> pl.Series:
    return pl.Series("", [None]).new_from_index(0, count)


def _columns_of(frame: pl.DataFrame) -> Columns:
    return {column.name: column.alias("") for column in frame.get_columns()}
