"""Completes the staged dataset with its index and dataset.json."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.dataset.buckets import bucket_of
from speechbuild.engine import guard
from speechbuild.engine.assignment import Shard
from speechbuild.engine.harm import remember_held_out
from speechbuild.engine.index import write_index
from speechbuild.engine.layout import load_layout, staging_folder
from speechbuild.engine.run import Run
from speechbuild.engine.sample_digests import load_digests
from speechbuild.engine.shards import Placed, Written, load_written, placed_rows
from speechbuild.engine.statistics import all_documents, all_statistics
from speechbuild.errors import BuildError


def describe_dataset(run: Run, attempt: int) -> None:
    job, layout, staging = run.job, load_layout(run, attempt), staging_folder(run, attempt)
    shards: list[dict[str, Any]] = []

    def visit() -> Iterator[tuple[Shard, Placed]]:
        for shard in layout.shards:
            durations = array("d")
            for placed in placed_rows(run, attempt, shard):
                durations.append(placed.row.duration)
                yield shard, placed
            shards.append(_describe_shard(shard, durations, load_written(run, shard), job.buckets))

    write_index(staging / format.INDEX, layout, job.buckets, visit())
    digests = load_digests(staging / format.DIGESTS)
    verdict, statistics = guard.judge(run, digests, all_statistics(run), layout.unreadable, shards)
    guard.refuse_harm(run, verdict)
    files.save(guard.verdict_file(run, attempt), verdict)
    checksummed = [*format.CHECKSUMMED, *_write_documents(staging, all_documents(run, statistics))]
    content = {
        "splits": {
            split: _total([shard for shard in shards if shard["split"] == split])
            for split in sorted({shard["split"] for shard in shards})
        },
        "fields": {name: _padded(field, statistics) for name, field in layout.fields.items()},
        "buckets": job.buckets,
        "shards": shards,
        "statistics": statistics,
    }
    description = {
        "format_version": format.FORMAT_VERSION,
        "name": job.name,
        "fingerprint": format.fingerprint_of(content),
        **content,
        "dropped": layout.drops,
        "flagged": layout.flags,
        "held_out": remember_held_out(digests),
        "files": {name: format.sha256_of(staging / name) for name in checksummed},
        "provenance": job.provenance,
    }
    with files.atomic_write(staging / format.DESCRIPTION) as file:
        file.write(
            format.encode_document(description | {"checksum": format.checksum_of(description)})
        )


def _write_documents(staging: Path, documents: dict[str, bytes]) -> Iterator[str]:
    for name, content in sorted(documents.items()):
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise BuildError(f"a statistic writes {name!r}, which is not a plain file name")
        with files.atomic_write(staging / format.STATISTICS / name) as file:
            file.write(content)
        yield f"{format.STATISTICS}/{name}"


def _padded(field: dict[str, Any], statistics: dict[str, Any]) -> dict[str, Any]:
    """Only its vocabulary knows the number of a field's padding symbol."""
    vocabulary = statistics.get(field.get("vocabulary", "")) or {}
    return field | {"pad": vocabulary.get("pad", field["pad"])}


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


def _total(shards: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "count": sum(shard["count"] for shard in shards),
        "duration": math.fsum(shard["duration"] for shard in shards),
    }
