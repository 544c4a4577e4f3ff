"""Writes dataset.json, the description of a dataset."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.dataset.shard_files import BY_FIELD
from speechbuild.errors import BuildError
from speechbuild.job.run import Run
from speechbuild.shards.layout import load_layout
from speechbuild.sources.sample_digests import Digests, remember_held_out
from speechbuild.steps.corpus import corpus_steps, load_outcome
from speechbuild.steps.statistics import all_documents


def write_description(
    run: Run,
    attempt: int,
    shards: list[dict[str, Any]],
    statistics: dict[str, Any],
    digests: Digests,
) -> None:
    """Write the statistics' own files, and then dataset.json, which completes a staged dataset."""
    job, layout, staging = run.job, load_layout(run, attempt), run.paths.attempt(attempt).staging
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
        "format_version": 2 if job.by_field else 1,
        "name": job.name,
        "fingerprint": format.fingerprint_of(content),
        **content,
        "dropped": layout.drops,
        "flagged": layout.flags,
        "held_out": remember_held_out(digests),
        "files": {name: format.sha256_of(staging / name) for name in checksummed},
        "provenance": job.provenance,
    }
    warnings = [
        f"{job.steps[step_index].plugin.label}: {warning}"
        for step_index in corpus_steps(run)
        for warning in load_outcome(run, step_index).warnings
    ]
    if job.by_field:
        description["layout"] = BY_FIELD
    if layout.scores:
        description["scores"] = layout.scores
    if layout.review:
        counts = dict(layout.review)
        warnings += counts.pop("warnings")
        description["review"] = counts
    if warnings:
        description["warnings"] = warnings
    description["checksum"] = format.checksum_of(description)
    with files.atomic_write(staging / format.DESCRIPTION) as file:
        file.write(format.encode_document(description))


def _write_documents(staging: Path, documents: dict[str, bytes]) -> Iterator[str]:
    for name, content in sorted(documents.items()):
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise BuildError(f"a statistic writes {name!r}, which is not a plain file name")
        with files.atomic_write(staging / format.STATISTICS / name) as file:
            file.write(content)
        yield f"{format.STATISTICS}/{name}"


def _padded(field: dict[str, Any], statistics: dict[str, Any]) -> dict[str, Any]:
    """Return a field's description with its padding, whose number only its vocabulary knows."""
    vocabulary = statistics.get(field.get("vocabulary", "")) or {}
    return field | {"pad": vocabulary.get("pad", field["pad"])}


def _total(shards: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "count": sum(shard["count"] for shard in shards),
        "duration": math.fsum(shard["duration"] for shard in shards),
    }
