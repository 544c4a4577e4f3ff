"""Gathers the partitions, and sorts their rows into a file for each shard.

It holds one partition in memory at a time, and a few numbers per sample.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from speechbuild.cache import files
from speechbuild.dataset.format import DIGESTS, DROPPED, FLAGGED
from speechbuild.digests import canonical_json
from speechbuild.engine.assignment import Assignment, Shard, shard_position
from speechbuild.engine.census import Census
from speechbuild.engine.drops import DroppedLine, FlaggedLine
from speechbuild.engine.flags import Flagger
from speechbuild.engine.leaks import finished_ledger
from speechbuild.engine.output import clear_staged
from speechbuild.engine.rows import Row
from speechbuild.engine.run import Run
from speechbuild.engine.sample_digests import Digests, digests_of, save_digests
from speechbuild.errors import BuildError

_POSITION_DIGITS = 16
_decode_row = msgspec.json.Decoder(Row).decode


class Layout(Struct, frozen=True):
    shards: list[Shard]
    #: For each split, the number of shards, the empty ones included.
    counts: dict[str, int]
    fields: dict[str, dict[str, Any]]
    columns: dict[str, str]
    #: In the order of the recipe.
    steps: list[tuple[str, dict[str, int]]]
    drops: dict[str, int]
    flags: dict[str, int]
    #: The audio that is left after each step.
    microseconds: list[int]
    #: The time that each step took in this run, over all workers.
    seconds: list[float]
    #: For each step, the ids that it names and that reached it.
    met: list[list[str]]
    #: The keys of the rows that a step found faulty.
    unreadable: list[int]


def layout_file(run: Run, attempt: int) -> Path:
    return run.scratch(attempt) / "layout"


def load_layout(run: Run, attempt: int) -> Layout:
    return files.load(layout_file(run, attempt), Layout)


def staging_folder(run: Run, attempt: int) -> Path:
    """The dataset as it will be published."""
    return run.scratch(attempt) / "dataset"


def rows_of(run: Run, attempt: int, shard: Shard) -> Iterator[Row]:
    """A shard's rows, in the order that they are written. There may be too many to hold."""
    with open(run.scratch(attempt) / "spool" / shard.name, "rb") as spool:
        positions, starts = array("Q"), array("Q", [0])
        for line in spool:
            positions.append(int(line[:_POSITION_DIGITS], 16))
            starts.append(starts[-1] + len(line))
        for number in np.argsort(positions):
            spool.seek(starts[number] + _POSITION_DIGITS)
            yield _decode_row(spool.readline())


def lay_out(run: Run, attempt: int) -> None:
    census, assignment, flagger = Census(run), Assignment(run), Flagger(run)
    tables = []
    for partition in run.partitions:
        ledger = finished_ledger(run, partition)
        census.add(ledger, partition)
        rows = list(_with_audio(ledger.rows))
        tables.append(digests_of(rows))
        tables[-1]["sample"] = np.array([assignment.add(row) for row in rows], np.uint64)
        flagger.add(rows, partition)
    census.close()
    _refuse_repeated_ids(run, assignment.repeated_positions())
    _write_digests(staging_folder(run, attempt) / DIGESTS, tables)
    counts = assignment.counts()
    shards = assignment.shards(counts)
    clear_staged(run.output, keep={shard.identity for shard in shards})
    # Two hosts can come to run one task, and the first may be read from by now.
    files.create_folder(run.scratch(attempt) / "spool", partial(_spool, run, assignment, counts))
    drops = _write_lines(staging_folder(run, attempt) / DROPPED, census.dropped)
    flagged = flagger.finish(partial(_finished_rows, run))
    flags = _write_lines(staging_folder(run, attempt) / FLAGGED, flagged)
    fields, columns, steps = census.fields(), census.columns(), list(census.steps.items())
    totals = census.microseconds, census.seconds, census.met, census.unreadable
    layout = Layout(shards, counts, fields, columns, steps, drops, flags, *totals)
    files.save(layout_file(run, attempt), layout)


def _write_digests(path: Path, tables: list[Digests]) -> None:
    digests = np.concatenate(tables)
    tables.clear()
    save_digests(path, digests[np.argsort(digests["key"])])


def _write_lines(path: Path, lines: Sequence[DroppedLine | FlaggedLine]) -> dict[str, int]:
    """Gives the count of each reason."""
    with files.atomic_write(path) as file:
        file.writelines(msgspec.json.encode(line) + b"\n" for line in lines)
    return Counter(line.reason for line in lines)


def _with_audio(rows: list[Row]) -> Iterator[Row]:
    return (row for row in rows if "audio" in row.blobs)


def _finished_rows(run: Run, partition: int) -> Iterator[Row]:
    return _with_audio(finished_ledger(run, partition).rows)


def _refuse_repeated_ids(run: Run, repeated: set[int]) -> None:
    """Sources' ids are unique by now, but a step's suffix can make one that is taken."""
    seen = set()
    for partition in run.partitions if repeated else ():
        for row in _finished_rows(run, partition):
            if shard_position(row) in repeated:
                if (row.source, row.id) in seen:
                    raise BuildError(
                        f"two utterances of the source {row.source!r} have the id {row.id!r}: a "
                        "step gave a piece a suffix that makes the id of another utterance"
                    )
                seen.add((row.source, row.id))


def _spool(run: Run, assignment: Assignment, counts: dict[str, int], folder: Path) -> None:
    for partition in run.partitions:
        lines: dict[str, list[bytes]] = defaultdict(list)
        for row in _finished_rows(run, partition):
            position = shard_position(row)
            line = b"%0*x%b\n" % (_POSITION_DIGITS, position, canonical_json(row))
            lines[assignment.name(row.split, position, counts)].append(line)
        for name, own in lines.items():
            with files.open_to_write(folder / name, "a") as file:
                file.writelines(own)
