"""Writes index.parquet, a few thousand rows at a time."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from speechbuild.cache.files import atomic_write
from speechbuild.dataset.buckets import bucket_of
from speechbuild.dataset.format import INDEX, sample_key
from speechbuild.digests import canonical_json
from speechbuild.job.run import Run
from speechbuild.shards.assignment import Shard
from speechbuild.shards.layout import Layout, load_layout
from speechbuild.shards.samples import metadata_of
from speechbuild.shards.writing import Placed, Written, load_written, placed_rows

_ROWS_PER_GROUP = 4096
_CORE_COLUMNS = {
    **dict.fromkeys(("id", "key", "source", "split", "shard"), "string"),
    "duration": "float64",
    "sample_rate": "int32",
    "bucket": "int32",
    "speaker": "string",
    "text": "string",
}


def write_index(run: Run, attempt: int) -> list[dict[str, Any]]:
    """Write the index of the staged shards, and return what dataset.json says of each shard."""
    import pyarrow as pa
    import pyarrow.parquet

    from speechbuild.dataset.arrow import table_of

    layout, buckets = load_layout(run, attempt), run.job.buckets
    columns = _Columns(layout, buckets)
    shards = []

    def entries() -> Iterator[dict[str, Any]]:
        for shard in layout.shards:
            durations = array("d")
            for placed in placed_rows(run, attempt, shard):
                durations.append(placed.row.duration)
                yield columns.entry(shard, placed)
            shards.append(_describe_shard(shard, durations, load_written(run, shard), buckets))

    member = pa.struct([("name", pa.string()), ("offset", pa.int64()), ("size", pa.int64())])
    schema = pa.schema([*columns.types.items(), ("members", pa.list_(member))])
    path, remaining = run.paths.attempt(attempt).staging / INDEX, entries()
    with atomic_write(path) as file, pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(remaining, _ROWS_PER_GROUP)):
            writer.write_table(table_of(group, schema))
    return shards


class _Columns:
    """The index's columns: its own, the length of each array, and the scalar fields."""

    def __init__(self, layout: Layout, buckets: tuple[float, ...]) -> None:
        self._buckets = buckets
        self._time_axes = {
            name: field["time_axis"]
            for name, field in layout.fields.items()
            if field["time_axis"] is not None
        }
        own = _CORE_COLUMNS | {f"{name}_len": "int64" for name in self._time_axes}
        self._scalars = {name: kind for name, kind in layout.columns.items() if name not in own}
        #: By column: the name of its Arrow type.
        self.types = {
            name: "string" if kind == "json" else kind
            for name, kind in (own | self._scalars).items()
        }

    def entry(self, shard: Shard, placed: Placed) -> dict[str, Any]:
        """Return a sample's row of the index."""
        row = placed.row
        values = metadata_of(row, self._buckets)
        for name, kind in self._scalars.items():
            values[name] = _convert(values.get(name), kind)
        for name, axis in self._time_axes.items():
            values[f"{name}_len"] = row.blobs[name].shape[axis] if name in row.blobs else None
        return values | {
            "key": sample_key(row.source, row.id),
            "source": row.source,
            "split": row.split,
            "shard": shard.name,
            "members": placed.members,
        }


def _convert(value: Any, kind: str) -> Any:
    if value is None:
        return None
    if kind == "json":
        return canonical_json(value).decode()
    if kind == "float64":
        return float(value)
    return value


def _describe_shard(
    shard: Shard, durations: Sequence[float], written: Written, buckets: tuple[float, ...]
) -> dict[str, Any]:
    counts = Counter(bucket_of(duration, buckets) for duration in durations)
    return {
        "name": shard.name,
        "split": shard.split,
        "count": len(durations),
        "duration": math.fsum(durations),
        "bytes": written.size,
        "sha256": written.sha256,
        "bucket_counts": [counts[bucket] for bucket in range(len(buckets) + 1)],
    }
