"""Writes index.parquet, by joining the shards' own indexes.

A shard's own index is a record of the cache, so only a new shard has its rows read.
"""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from speechbuild.cache import files
from speechbuild.dataset.format import INDEX, sample_key
from speechbuild.digests import canonical_json, digest_of
from speechbuild.errors import CacheDamage
from speechbuild.grouping import in_groups
from speechbuild.job.run import Run
from speechbuild.shards.assignment import Shard
from speechbuild.shards.layout import Layout, ShardRows, load_layout
from speechbuild.shards.samples import metadata_of
from speechbuild.shards.writing import Placed, load_written, placed_rows

if TYPE_CHECKING:
    import pyarrow as pa

_ROWS_PER_GROUP = 4096
# Long texts make a group smaller.
_BYTES_PER_GROUP = 1 << 24
_CORE_COLUMNS = {
    **dict.fromkeys(("id", "key", "source", "split", "shard"), "string"),
    "duration": "float64",
    "sample_rate": "int32",
    "bucket": "int32",
    "speaker": "string",
    "text": "string",
}


class ShardIndexes:
    """The indexes of a layout's shards, with the core's columns, the lengths and the scalars."""

    def __init__(self, run: Run, layout: Layout) -> None:
        self._run = run
        self._time_axes = {
            name: field["time_axis"]
            for name, field in layout.fields.items()
            if field["time_axis"] is not None
        }
        own = _CORE_COLUMNS | {f"{name}_len": "int64" for name in self._time_axes}
        self._scalars = {name: kind for name, kind in layout.columns.items() if name not in own}
        self._kinds = own | self._scalars
        release = run.job.provenance["speechbuild"], run.job.dataset_version
        self._form = digest_of(release, list(self._kinds.items()), self._time_axes)

    def schema(self) -> "pa.Schema":
        import pyarrow as pa

        types = {name: "string" if kind == "json" else kind for name, kind in self._kinds.items()}
        member = pa.struct([("name", pa.string()), ("offset", pa.int64()), ("size", pa.int64())])
        return pa.schema([*types.items(), ("members", pa.list_(member))])

    def file_of(self, shard: Shard) -> Path:
        """Return the file of the cache with a shard's index: an Arrow stream in each section."""
        identity = digest_of(self._form, shard.name, [file.identity for file in shard.files])
        return self._run.cache.record(self._run.job.writer.namespace, identity, "index")

    def write(self, rows: ShardRows, shard: Shard) -> None:
        """Index a written shard, unless the cache has its index."""
        path = self.file_of(shard)
        if files.has_sections(path, 1):
            return
        import pyarrow as pa

        from speechbuild.dataset.arrow import table_of

        schema, options = (
            self.schema(),
            pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False),
        )
        with files.atomic_write(path) as file:
            placed = placed_rows(self._run, rows, shard)
            for group in in_groups(placed, _json_size, _BYTES_PER_GROUP, _ROWS_PER_GROUP):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, schema, options=options) as stream:
                    stream.write_table(
                        table_of([self._entry(shard, each) for each in group], schema)
                    )
                files.write_section(file, sink.getvalue().to_pybytes())

    def read(self, shard: Shard) -> Iterator["pa.RecordBatch"]:
        """Yield a shard's index in batches, or raise CacheDamage."""
        import pyarrow as pa

        left, options = shard.count, pa.ipc.IpcReadOptions(use_threads=False)
        with files.open_cached(self.file_of(shard)) as file:
            while left > 0:
                for batch in pa.ipc.open_stream(files.read_section(file), options=options):
                    left -= len(batch)
                    yield batch
        if left:
            raise CacheDamage(self.file_of(shard))

    def _entry(self, shard: Shard, placed: Placed) -> dict[str, Any]:
        """Return a sample's row of the index."""
        row = placed.row
        values = metadata_of(row, self._run.job.buckets)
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


def write_index(run: Run, attempt: int) -> list[dict[str, Any]]:
    """Write the index of the staged shards, and return what dataset.json says of each shard."""
    import pyarrow.parquet

    layout = load_layout(run, attempt)
    indexes, shards = ShardIndexes(run, layout), []

    def batches() -> Iterator["pa.RecordBatch"]:
        for shard in layout.shards:
            durations: list[float] = []
            for batch in indexes.read(shard):
                durations += np.from_dlpack(batch["duration"]).tolist()
                yield batch
            shards.append(_describe_shard(run, shard, durations))

    path = run.paths.attempt(attempt).staging / INDEX
    with (
        files.atomic_write(path) as file,
        pyarrow.parquet.ParquetWriter(file, indexes.schema()) as writer,
    ):
        for group in _row_groups(batches()):
            writer.write_table(pyarrow.Table.from_batches(group).combine_chunks())
    return shards


def _json_size(placed: Placed) -> int:
    return next(size for name, _, size in placed.members if name == "json")


def _row_groups(batches: Iterable["pa.RecordBatch"]) -> Iterator[list["pa.RecordBatch"]]:
    """Yield the batches again, cut and joined into the row groups of the Parquet file."""
    group: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        while len(batch):
            group.append(batch.slice(0, _ROWS_PER_GROUP - rows))
            batch = batch.slice(len(group[-1]))
            rows, size = rows + len(group[-1]), size + group[-1].nbytes
            if rows == _ROWS_PER_GROUP or size >= _BYTES_PER_GROUP:
                yield group
                group, rows, size = [], 0, 0
    if group:
        yield group


def _convert(value: Any, kind: str) -> Any:
    if value is None:
        return None
    if kind == "json":
        return canonical_json(value).decode()
    if kind == "float64":
        return float(value)
    return value


def _describe_shard(run: Run, shard: Shard, durations: list[float]) -> dict[str, Any]:
    buckets, own = run.job.buckets, []
    for file in shard.files:
        written = load_written(run, file)
        own.append({"name": file.name, "bytes": written.size, "sha256": written.sha256})
    counts = np.bincount(np.searchsorted(buckets, durations), minlength=len(buckets) + 1)
    return {
        "name": shard.name,
        "split": shard.split,
        "count": len(durations),
        "duration": math.fsum(durations),
        "bytes": sum(file["bytes"] for file in own),
        **({"files": own} if run.job.by_field else {"sha256": own[0]["sha256"]}),
        "bucket_counts": counts.tolist(),
    }
