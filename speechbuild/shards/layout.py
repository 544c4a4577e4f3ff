"""Gathers the partitions' tables, and decides which stretch of each goes into which shard.

It reads a few numbers for each sample, and rows only where it has a drop or a flag to describe.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from speechbuild.cache import files
from speechbuild.dataset.format import DIGESTS, DROPPED, FLAGGED
from speechbuild.digests import repeated_values
from speechbuild.errors import BuildError
from speechbuild.job.paths import AttemptPaths
from speechbuild.job.run import Run
from speechbuild.shards.assignment import Shard, count_shards, plan_shards, shard_number, splits_in
from speechbuild.shards.fields import DatasetFields
from speechbuild.shards.flags import flag_samples
from speechbuild.shards.output_files import clear_staged
from speechbuild.shards.review_files import ReviewFiles, writing_review_files
from speechbuild.shards.review_tally import ReviewTally
from speechbuild.shards.scores import ScoreSummary
from speechbuild.shards.summary import DatasetSummary, StepTotal
from speechbuild.shards.tables import Table, decode_line, read_lines, table_file
from speechbuild.sources.locations import load_locations
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import COLUMNS, save_sorted
from speechbuild.steps.leaks import copies_in


class Layout(Struct, frozen=True):
    """What the tasks that follow need to know of the whole dataset."""

    shards: list[Shard]
    #: For each split, the number of shards, the empty ones included.
    counts: dict[str, int]
    #: The name of each partition's table, in the writer's cache namespace.
    tables: list[str]
    fields: dict[str, dict[str, Any]]
    columns: dict[str, str]
    #: In the order of the recipe.
    steps: list[StepTotal]
    #: The count of each reason.
    drops: dict[str, int]
    flags: dict[str, int]
    #: These two are as dataset.json has them.
    scores: dict[str, Any]
    review: dict[str, Any] | None
    #: The keys of the rows that a step found faulty.
    unreadable: list[int]


def load_layout(run: Run, attempt: int) -> Layout:
    return files.load(run.paths.attempt(attempt).layout, Layout)


class ShardRows:
    """Reads the rows of a layout's shards out of the partitions' tables."""

    def __init__(self, run: Run, attempt: int, layout: Layout) -> None:
        self._run = run
        self._tables = [run.cache.packs.root / run.job.writer.namespace / n for n in layout.tables]
        self._stretches = np.load(run.paths.attempt(attempt).stretches, mmap_mode="r")

    def read(self, shard: Shard) -> Iterator[Row]:
        """Yield a shard's rows in the order that they are written. They may be too many to hold."""
        key = _shard_key(self._run, shard.split, shard.number)
        first, stop = np.searchsorted(self._stretches[0], [key, key + 1])
        stretches = self._stretches[1:, first:stop].T.tolist()
        streams = [read_lines(self._tables[table], *span) for table, *span in stretches]
        return (decode_line(path, line) for line, path in heapq.merge(*streams))


def lay_out(run: Run, attempt: int) -> None:
    """Decide each sample's shard, and stage the files that list samples and drops."""
    paths = run.paths.attempt(attempt)
    tables = [Table(table_file(run, each, copies_in(run, each))) for each in run.partitions]
    summary, fields = DatasetSummary(run), DatasetFields(run)
    scores, tally = ScoreSummary(run.job.scores), ReviewTally(run)
    with writing_review_files(run, paths.review) as review_files:
        for partition, table in enumerate(tables):
            summary.add_counts(table.head.step_counts)
            fields.add(table.head.fields)
            tally.add(table.head.tally)
            _add_drops(run, partition, table, summary, scores, review_files)
    summary.close(fields.sources)
    tally.refuse_leaks()
    _refuse_repeated_ids(tables)
    count = sum(table.head.samples for table in tables)
    save_sorted(paths.staging / DIGESTS, map(Table.read_digests, tables), COLUMNS, count)

    counts = count_shards(run, map(Table.read_placements, tables))
    shards = plan_shards(run, map(Table.read_placements, tables), counts)
    clear_staged(run.output, keep={file.identity for shard in shards for file in shard.files})
    _write_stretches(run, paths, tables, counts)

    flagged = flag_samples(run, tables)
    _write_lines(paths.staging / DROPPED, (drop.as_line() for drop in summary.dropped))
    _write_lines(paths.staging / FLAGGED, flagged)
    review_files.finish(paths.review, paths.staging)
    if "audio" in fields.arrays():
        scores.save_dropped_clips(paths.dropped_clips, run.cache.packs)
    layout = Layout(
        shards=shards,
        counts=counts,
        tables=[table.path.name for table in tables],
        fields=fields.arrays(),
        columns=fields.columns(),
        steps=summary.steps,
        drops=Counter(drop.reason for drop in summary.dropped),
        flags=Counter(line.reason for line in flagged),
        scores=scores.describe(lambda name: [table.read_scores(name) for table in tables]),
        review=tally.describe(),
        unreadable=sorted(summary.unreadable),
    )
    files.save(paths.layout, layout)


def _add_drops(
    run: Run,
    partition: int,
    table: Table,
    summary: DatasetSummary,
    scores: ScoreSummary,
    review_files: ReviewFiles,
) -> None:
    """Hand a partition's drops to all that list them."""
    drops = table.read_drops()
    scores.add(table.head.worst, drops)
    ships_audio = run.job.fields is None or "audio" in run.job.fields
    if ships_audio and not drops.dropped:
        return
    locations = load_locations(run.paths, partition)
    summary.add_dropped(drops.dropped, locations.origins)
    review_files.add_drops(drops, locations)
    if not ships_audio:
        review_files.add_sounds(table.read_rows(), locations)


def _shard_key(run: Run, split: str, number: Any) -> Any:
    """Return a number for a shard, or for each of several, that no other split's shard has."""
    return run.job.splits.index(split) << 32 | number


def _write_stretches(
    run: Run, paths: AttemptPaths, tables: Sequence[Table], counts: dict[str, int]
) -> None:
    """Write the shard, the partition, the start and the stop of each stretch of rows, by shard."""
    columns = []
    for partition, table in enumerate(tables):
        places, details = table.read_places(), table.read_details()
        for split, own in splits_in(run, places):
            numbers = shard_number(places["point"][own], counts[split]).astype(np.int64)
            shards, firsts, sizes = np.unique(numbers, return_index=True, return_counts=True)
            span = details["start"][own[firsts]], details["stop"][own[firsts + sizes - 1]]
            keys = _shard_key(run, split, shards)
            columns.append(np.stack([keys, np.full(len(keys), partition), *span]))
    stretches = np.concatenate(columns, axis=1)
    with files.atomic_write(paths.stretches) as file:
        np.save(file, stretches.take(np.argsort(stretches[0]), axis=1))


def _write_lines(path: Path, lines: Iterable[object]) -> None:
    with files.atomic_write(path) as file:
        file.writelines(msgspec.json.encode(line) + b"\n" for line in lines)


def _refuse_repeated_ids(tables: Sequence[Table]) -> None:
    """Raise BuildError if a step's suffix has made an id that is taken."""
    repeated = repeated_values(table.read_places()["point"] for table in tables)
    if not len(repeated):
        return
    seen = set()
    for table in tables:
        for row in table.read_rows(np.flatnonzero(np.isin(table.read_places()["point"], repeated))):
            if (row.source, row.id) in seen:
                raise BuildError(
                    f"two utterances of the source {row.source!r} have the id {row.id!r}: a "
                    "step gave a piece a suffix that makes the id of another utterance"
                )
            seen.add((row.source, row.id))
