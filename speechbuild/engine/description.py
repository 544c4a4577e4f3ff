"""Completes the staged dataset with its index and dataset.json."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from speechbuild.cache import files
from speechbuild.dataset.buckets import bucket_of
from speechbuild.dataset.format import DESCRIPTION, FORMAT_VERSION, INDEX, encode_document
from speechbuild.digests import digest_of
from speechbuild.engine.index import write_index
from speechbuild.engine.layout import Shard, load_layout, rows_of, staging_folder
from speechbuild.engine.rows import Row
from speechbuild.engine.run import Run
from speechbuild.engine.shards import Written, written_file
from speechbuild.engine.statistics import all_statistics


def describe_dataset(run: Run, attempt: int) -> None:
    job, layout, staging = run.job, load_layout(run, attempt), staging_folder(run, attempt)
    shards: list[dict[str, Any]] = []

    def visit() -> Iterator[tuple[Shard, list[Row], Written]]:
        for shard in layout.shards:
            rows = rows_of(run, attempt, shard)
            written = files.load(written_file(run, shard), Written)
            shards.append(_describe_shard(shard, rows, written, job.buckets))
            yield shard, rows, written

    write_index(staging / INDEX, layout, job.buckets, visit())
    content = {
        "splits": {
            split: _total([shard for shard in shards if shard["split"] == split])
            for split in sorted({shard["split"] for shard in shards})
        },
        "fields": layout.fields,
        "buckets": job.buckets,
        "shards": shards,
        "statistics": all_statistics(run),
    }
    description = {
        "format_version": FORMAT_VERSION,
        "name": job.name,
        "fingerprint": digest_of(content),
        **content,
        "dropped": layout.drops,
        "provenance": job.provenance,
    }
    with files.atomic_write(staging / DESCRIPTION) as file:
        file.write(encode_document(description))


def _describe_shard(
    shard: Shard, rows: list[Row], written: Written, buckets: tuple[float, ...]
) -> dict[str, Any]:
    counts = Counter(bucket_of(row.duration, buckets) for row in rows)
    return {
        "name": shard.name,
        "split": shard.split,
        "count": len(rows),
        "duration": math.fsum(row.duration for row in rows),
        "bytes": written.size,
        "sha256": written.sha256,
        "bucket_counts": [counts[bucket] for bucket in range(len(buckets) + 1)],
    }


def _total(shards: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "count": sum(shard["count"] for shard in shards),
        "duration": math.fsum(shard["duration"] for shard in shards),
    }
