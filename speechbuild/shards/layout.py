"""Gathers the partitions, and sorts their rows into a file for each shard.

It holds one partition in memory at a time, and a few numbers per sample.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from speechbuild.cache import files
from speechbuild.dataset.format import DIGESTS, DROPPED, FLAGGED
from speechbuild.digests import canonical_json
from speechbuild.errors import BuildError
from speechbuild.job.run import Run
from speechbuild.shards.assignment import Assignment, Shard, shard_point
from speechbuild.shards.flags import Flagger
from speechbuild.shards.output_files import clear_staged
from speechbuild.shards.review_files import writing_review_files
from speechbuild.shards.review_tally import ReviewTally
from speechbuild.shards.scores import ScoreSummary
from speechbuild.shards.summary import DatasetSummary, StepTotal
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import Digests, digests_of, save_digests
from speechbuild.steps.finishing import finished_manifest

_POINT_DIGITS = 16
_decode_row = msgspec.json.Decoder(Row).decode


class Layout(Struct, frozen=True):
    """What the tasks that follow need to know of the whole dataset."""

    shards: list[Shard]
    #: For each split, the number of shards, the empty ones included.
    counts: dict[str, int]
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


def rows_in_shard(run: Run, attempt: int, shard: Shard) -> Iterator[Row]:
    """Yield a shard's rows in the order that they are written. There may be too many to hold."""
    with open(run.paths.attempt(attempt).spool / shard.name, "rb") as spool:
        points, starts = array("Q"), array("Q", [0])
        for line in spool:
            points.append(int(line[:_POINT_DIGITS], 16))
            starts.append(starts[-1] + len(line))
        for number in np.argsort(points):
            spool.seek(starts[number] + _POINT_DIGITS)
            yield _decode_row(spool.readline())


def lay_out(run: Run, attempt: int) -> None:
    """Decide each sample's shard, and stage the files that list samples and drops."""
    paths = run.paths.attempt(attempt)
    summary, assignment, flagger = DatasetSummary(run), Assignment(run), Flagger(run)
    scores, tally, tables = ScoreSummary(run.job.scores), ReviewTally(run), []
    with writing_review_files(run, paths.review) as review_files:
        for partition in run.partitions:
            manifest = finished_manifest(run, partition)
            summary.add(manifest, partition)
            scores.add(manifest)
            tally.add(manifest)
            review_files.add(manifest, partition)
            rows = manifest.rows
            tables.append(digests_of(rows))
            tables[-1]["sample"] = np.array([assignment.add(row) for row in rows], np.uint64)
            flagger.add(rows, partition)
    summary.close()
    tally.refuse_leaks()
    _refuse_repeated_ids(run, assignment.repeated_points())
    _write_digests(paths.staging / DIGESTS, tables)

    counts = assignment.counts()
    shards = assignment.shards(counts)
    clear_staged(run.output, keep={shard.identity for shard in shards})
    # Two hosts can come to run one task, and the first may be read from by now.
    files.create_folder(paths.spool, partial(_spool, run, assignment, counts))

    flagged = flagger.finish(partial(_finished_rows, run))
    _write_lines(paths.staging / DROPPED, (drop.as_line() for drop in summary.dropped))
    _write_lines(paths.staging / FLAGGED, flagged)
    review_files.finish(paths.review, paths.staging)
    if "audio" in summary.fields():
        scores.save_dropped_clips(paths.dropped_clips, run.cache.packs)
    layout = Layout(
        shards=shards,
        counts=counts,
        fields=summary.fields(),
        columns=summary.columns(),
        steps=summary.steps,
        drops=Counter(drop.reason for drop in summary.dropped),
        flags=Counter(line.reason for line in flagged),
        scores=scores.describe(),
        review=tally.describe(),
        unreadable=sorted(summary.unreadable),
    )
    files.save(paths.layout, layout)


def _write_digests(path: Path, tables: list[Digests]) -> None:
    digests = np.concatenate(tables)
    tables.clear()
    save_digests(path, digests[np.argsort(digests["key"])])


def _write_lines(path: Path, lines: Iterable[object]) -> None:
    with files.atomic_write(path) as file:
        file.writelines(msgspec.json.encode(line) + b"\n" for line in lines)


def _finished_rows(run: Run, partition: int) -> list[Row]:
    return finished_manifest(run, partition).rows


def _refuse_repeated_ids(run: Run, repeated_points: set[int]) -> None:
    """Raise BuildError if a step's suffix has made an id that is taken."""
    if not repeated_points:
        return
    seen = set()
    for partition in run.partitions:
        for row in _finished_rows(run, partition):
            if shard_point(row) not in repeated_points:
                continue
            if (row.source, row.id) in seen:
                raise BuildError(
                    f"two utterances of the source {row.source!r} have the id {row.id!r}: a "
                    "step gave a piece a suffix that makes the id of another utterance"
                )
            seen.add((row.source, row.id))


def _spool(run: Run, assignment: Assignment, counts: dict[str, int], folder: Path) -> None:
    """Append each row, after its point, to the file of its shard."""
    for partition in run.partitions:
        lines: dict[str, list[bytes]] = defaultdict(list)
        for row in _finished_rows(run, partition):
            point = shard_point(row)
            line = b"%0*x%b\n" % (_POINT_DIGITS, point, canonical_json(row))
            lines[assignment.name(row.split, point, counts)].append(line)
        for name, own in lines.items():
            with files.open_to_write(folder / name, "a") as file:
                file.writelines(own)
