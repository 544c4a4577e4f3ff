"""Gathers the partitions and decides which sample goes in which shard.

It holds one partition in memory at a time, and a few numbers per sample.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.api.writer import Writer
from speechbuild.cache import files
from speechbuild.dataset.format import DROPPED, sample_key
from speechbuild.digests import canonical_json, digest_of, digest_unordered, position_of
from speechbuild.engine.census import Census
from speechbuild.engine.rows import Row, load_ledger
from speechbuild.engine.run import Run
from speechbuild.engine.samples import digest_sample, sample_of
from speechbuild.errors import BuildError

Positions = TypeVar("Positions", int, NDArray[Any])

_MAX_SHARDS = 1 << 19


class Shard(Struct, frozen=True):
    name: str
    split: str
    #: Equal identities give equal bytes.
    identity: str


class Layout(Struct, frozen=True):
    shards: list[Shard]
    fields: dict[str, dict[str, Any]]
    columns: dict[str, str]
    #: In the order of the recipe.
    steps: list[tuple[str, dict[str, int]]]
    drops: dict[str, int]


def layout_file(run: Run, attempt: int) -> Path:
    return run.scratch(attempt) / "layout"


def load_layout(run: Run, attempt: int) -> Layout:
    return files.load(layout_file(run, attempt), Layout)


def staging_folder(run: Run, attempt: int) -> Path:
    """The dataset as it will be published."""
    return run.scratch(attempt) / "dataset"


def rows_of(run: Run, attempt: int, shard: Shard) -> list[Row]:
    """A shard's rows, in the order that they are written."""
    spool = (run.scratch(attempt) / "spool" / shard.name).read_bytes()
    return sorted(msgspec.json.Decoder(Row).decode_lines(spool), key=_position)


def lay_out(run: Run, attempt: int) -> None:
    writer = run.plugin(Writer, run.job.writer)
    census = Census(run)
    positions: dict[str, array[int]] = defaultdict(lambda: array("Q"))
    sizes: dict[str, array[int]] = defaultdict(lambda: array("Q"))
    for partition in run.partitions:
        ledger = load_ledger(run.ledger(len(run.job.steps), partition))
        census.add(ledger, partition)
        for row in _with_audio(ledger.rows):
            positions[row.split].append(_position(row))
            sizes[row.split].append(writer.size(sample_of(row, run.job.buckets, run.cache.packs)))
    census.close()
    _refuse_repeated_ids(run, np.concatenate([np.asarray(each) for each in positions.values()]))
    room = run.job.max_size - writer.overhead
    counts = {
        split: (run.job.count if split == "train" else None)
        or _shard_count(np.asarray(positions[split]), np.asarray(sizes[split]), room)
        for split in positions
    }
    shards = _spool(run, attempt, counts, writer.extension)
    with files.atomic_write(staging_folder(run, attempt) / DROPPED) as file:
        file.writelines(msgspec.json.encode(line) + b"\n" for line in census.dropped)
    drops = Counter(line.reason for line in census.dropped)
    layout = Layout(shards, census.fields(), census.columns(), list(census.steps.items()), drops)
    files.save(layout_file(run, attempt), layout)


def _shard_count(positions: NDArray[np.uint64], sizes: NDArray[np.uint64], room: int) -> int:
    """The smallest power of two at which every shard fits, or is down to one sample."""
    count = 1
    while count < _MAX_SHARDS:
        numbers = _shard_number(positions, count).astype(np.int64)
        totals = np.bincount(numbers, weights=sizes)
        if not np.any((totals > room) & (np.bincount(numbers) > 1)):
            break
        count *= 2
    return count


def _shard_number(position: Positions, count: int) -> Positions:
    """Equal ranges of positions. Only their top halves are used, so that uint64 cannot overflow."""
    number: Positions = (position >> 32) * count >> 32
    return number


def _position(row: Row) -> int:
    return position_of("shard", sample_key(row.source, row.id))


def _with_audio(rows: list[Row]) -> Iterator[Row]:
    return (row for row in rows if "audio" in row.blobs)


def _finished_rows(run: Run, partition: int) -> Iterator[Row]:
    return _with_audio(load_ledger(run.ledger(len(run.job.steps), partition)).rows)


def _refuse_repeated_ids(run: Run, positions: NDArray[np.uint64]) -> None:
    """Sources' ids are unique by now, but a step's suffix can make one that is taken."""
    values, counts = np.unique(positions, return_counts=True)
    repeated = set(values[counts > 1].tolist())
    seen = set()
    for partition in run.partitions if repeated else ():
        for row in _finished_rows(run, partition):
            if _position(row) in repeated:
                if (row.source, row.id) in seen:
                    raise BuildError(
                        f"two utterances of the source {row.source!r} have the id {row.id!r}: a "
                        "step gave a piece a suffix that makes the id of another utterance"
                    )
                seen.add((row.source, row.id))


def _spool(run: Run, attempt: int, counts: dict[str, int], extension: str) -> list[Shard]:
    """Sort the rows into a file for each shard, and identify each shard by its samples."""
    folder = run.scratch(attempt) / "spool"
    folder.mkdir(parents=True, exist_ok=True)
    contents: dict[tuple[str, str], str] = {}
    for partition in run.partitions:
        groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in _finished_rows(run, partition):
            number = _shard_number(_position(row), counts[row.split])
            groups[f"{row.split}-{number:06d}.{extension}", row.split].append(row)
        for shard, rows in groups.items():
            with open(folder / shard[0], "ab" if shard in contents else "wb") as file:
                file.writelines(canonical_json(row) + b"\n" for row in rows)
            digests = [digest_sample(row, run.job.buckets) for row in rows]
            contents[shard] = digest_unordered([contents.get(shard, "0"), *digests])
    return [
        Shard(name, split, digest_of(run.job.core, run.job.writer.fingerprint, content))
        for (name, split), content in sorted(contents.items())
    ]
