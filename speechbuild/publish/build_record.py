"""What a build leaves in the cache about itself: for `cache gc`, the next build and a dry run."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.cache import files
from speechbuild.cache.digest_cache import archive_beside
from speechbuild.cache.history import GcRoots, Latest
from speechbuild.digests import canonical_json
from speechbuild.errors import CacheDamage
from speechbuild.job.fingerprints import SETTINGS_FILES
from speechbuild.job.run import Run
from speechbuild.publish import checks
from speechbuild.shards import writing
from speechbuild.shards.index import ShardIndexes
from speechbuild.shards.layout import Layout, load_layout
from speechbuild.shards.output_files import output_scope
from speechbuild.shards.summary import StepTotal
from speechbuild.shards.tables import table_file
from speechbuild.sources.row_table import TRAITS, RowTable
from speechbuild.sources.scan import Scan
from speechbuild.steps import corpus, statistics
from speechbuild.steps.records import keys_file, manifest_after

# The sections of a record's file, after its GC roots. The rows' traits may take several.
_RECORD, _INPUTS, _TRAITS = 1, 2, 3


class BuildRecord(Struct, frozen=True):
    """What a build made."""

    checksums: dict[str, str]
    #: Each step's work, as a build with nothing to do reports it.
    steps: list[StepTotal]
    #: Whether its numbers are those of a first build.
    has_fresh_numbers: bool


class BuildInputs(Struct, frozen=True):
    """What a build was made from, to explain how the next one differs."""

    #: By title, in the order of the recipe.
    ingredients: list[tuple[str, dict[str, Any]]]
    writer: str
    shard_counts: dict[str, int]
    shard_contents: dict[str, str]


class LastBuild(NamedTuple):
    record: BuildRecord
    inputs: BuildInputs
    traits: NDArray[np.void]


def record_start(scan: Scan, rows: RowTable) -> None:
    """Tell `cache gc` that a build has begun, and may need anything in its namespaces."""
    roots = _gc_roots(scan, rows, dict.fromkeys(scan.job.namespaces))
    files.save(scan.history.started(scan.identity_with(rows)), roots)


def record_finish(
    scan: Scan, rows: RowTable, run: Run, checksums: dict[str, str], has_fresh_numbers: bool
) -> None:
    """Write a build's record, before its renames. A reader checks the record against the files."""
    # The cache may have been deleted during the build.
    scan.cache.claim()
    layout = load_layout(run, run.attempts.current())
    namespaces: dict[str, Any] = {namespace: [] for namespace in scan.job.namespaces}
    for record in dict.fromkeys(_records_used(run, layout)):
        namespaces[record.parent.name].append(record.name)
    steps = [
        StepTotal(step.label, reused=step.computed + step.reused, microseconds=step.microseconds)
        for step in layout.steps
    ]
    inputs = BuildInputs(
        ingredients=list(scan.settled.ingredients.items()),
        writer=scan.job.writer.fingerprint,
        shard_counts=layout.counts,
        shard_contents={file.name: file.content for each in layout.shards for file in each.files},
    )
    head = (
        _gc_roots(scan, rows, namespaces),
        BuildRecord(checksums, steps, has_fresh_numbers),
        inputs,
    )
    with files.atomic_write(scan.history.finished(run.setup.identity)) as file:
        for section in head:
            files.write_section(file, canonical_json(section))
        for numbers in rows.numbers():
            files.write_section(file, numbers["traits"].tobytes())


def mark_latest(scan: Scan, identity: str) -> None:
    """Record that the output holds the dataset of the build with this identity."""
    history = scan.history
    history.mark_latest(Latest(scan.job.name, history.output, identity, scan.trusted_stat_digest()))


def load_build_record(scan: Scan, identity: str) -> BuildRecord | None:
    return files.load_if_sound(scan.history.finished(identity), BuildRecord, _RECORD)


def load_last_build(scan: Scan) -> LastBuild | None:
    """Return the last build of the output that succeeded, if the cache still has its record."""
    latest = scan.history.latest()
    if latest is None:
        return None
    file = scan.history.finished(latest.identity)
    try:
        return LastBuild(
            files.load(file, BuildRecord, _RECORD),
            files.load(file, BuildInputs, _INPUTS),
            np.frombuffer(b"".join(files.read_sections(file, _TRAITS)), TRAITS),
        )
    except CacheDamage:
        return None


def _gc_roots(scan: Scan, rows: RowTable, namespaces: dict[str, list[str] | None]) -> GcRoots:
    sources = [source.digest_scope for source in scan.sources]
    scopes = [SETTINGS_FILES, *sources, output_scope(scan.recipe.output)]
    stores = list(map(scan.cache.digest_cache_file, scopes))
    names = [path.name for path in (*stores, *map(archive_beside, stores), *rows.cached_batches)]
    return GcRoots(scan.job.name, scan.history.output, list(namespaces.items()), names)


def _records_used(run: Run, layout: Layout) -> Iterator[Path]:
    for partition in run.partitions:
        for step_index in range(len(run.job.steps)):
            yield manifest_after(run, step_index, partition)
            yield keys_file(run, step_index, partition)
    for step_index in statistics.barriers(run):
        yield from statistics.records_used(run, step_index)
    for step_index in corpus.corpus_steps(run):
        yield corpus.verdicts_record(run, step_index)
    for name in layout.tables:
        yield run.cache.packs.root / run.job.writer.namespace / name
    for partition in run.partitions:
        # The cache may have been deleted during the build.
        with suppress(CacheDamage):
            yield table_file(run, partition, {})
    indexes = ShardIndexes(run, layout)
    for shard in layout.shards:
        yield indexes.file_of(shard)
        yield from (writing.written_file(run, file) for file in shard.files)
    for check_index in range(len(run.job.checks)):
        yield checks.passed_file(run, run.attempts.current(), check_index)
