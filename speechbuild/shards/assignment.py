"""Decides which sample goes in which shard, from a few numbers for each."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.api.writer import Writer
from speechbuild.dataset.format import sample_key
from speechbuild.dataset.shard_files import WHOLE, file_of, shard_name
from speechbuild.digests import digest_of, hash_point, number_of
from speechbuild.job.run import Run
from speechbuild.shards.samples import audio_part_of, digest_parts, digest_sample, sample_of
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import name_number

Points = TypeVar("Points", int, NDArray[Any])

_MAX_SHARDS = 1 << 19
#: `size` counts toward `max_size`, and `sample` is the digest of all that ships.
PLACES = np.dtype([(name, "<u8") for name in ("split", "point", "size", "sample")])


class ShardFile(Struct, frozen=True):
    name: str
    part: str
    #: Stands for what it holds of its samples.
    content: str
    #: Equal identities give equal bytes.
    identity: str


class Shard(Struct, frozen=True):
    name: str
    split: str
    #: Its number within its split, and how many samples it has.
    number: int
    count: int
    files: list[ShardFile]


class Placements(NamedTuple):
    """The numbers of some samples."""

    places: NDArray[np.void]
    #: By part: each sample's digest as two numbers, which are 0 if the sample lacks the part.
    digests: dict[str, NDArray[np.uint64]]

    def where(self, is_kept: NDArray[np.bool_]) -> "Placements":
        """Return the numbers of some of the samples, with the parts that those have."""
        digests = {part: own[is_kept] for part, own in self.digests.items()}
        return Placements(self.places[is_kept], {k: v for k, v in digests.items() if v.any()})


def shard_point(row: Row) -> int:
    """Return the point between 0 and 2**64 that decides a row's shard and its place in it."""
    return hash_point("shard", sample_key(row.source, row.id))


def shard_number(point: Points, count: int) -> Points:
    """Return the shard of each point. Only a point's top half counts, so uint64 cannot overflow."""
    number: Points = (point >> 32) * count >> 32
    return number


def place_rows(run: Run, rows: Sequence[Row]) -> Placements:
    """Return the numbers of the samples that these rows make."""
    job, packs = run.job, run.cache.packs
    writer = run.plugins.load(Writer, job.writer)
    places = []
    digests: dict[str, bytearray] = defaultdict(lambda: bytearray(16 * len(rows)))
    for number, row in enumerate(rows):
        whole = digest_sample(row, job)
        if job.by_field:
            # The audio alone decides the number of shards, so that a new field moves no sample.
            size, parts = writer.size(audio_part_of(row, packs)), digest_parts(row, job)
        else:
            size, parts = writer.size(sample_of(row, job, packs)), {WHOLE: whole}
        places.append((name_number(row.split), shard_point(row), size, number_of(whole)))
        for part, digest in parts.items():
            digests[part][16 * number : 16 * (number + 1)] = bytes.fromhex(digest)
    return Placements(
        np.array(places, PLACES),
        {part: np.frombuffer(own, "<u8").reshape(-1, 2) for part, own in digests.items()},
    )


def splits_in(run: Run, places: NDArray[np.void]) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Yield each split that has some of these samples, with the numbers of those samples."""
    names = {name_number(name): name for name in run.job.splits}
    for split in np.unique(places["split"]).tolist():
        yield names[split], np.flatnonzero(places["split"] == split)


def count_shards(run: Run, partitions: Iterable[Placements]) -> dict[str, int]:
    """Return each split's number of shards, the empty ones included."""
    # By split: the bytes and the samples that each shard would have, if there were the most.
    totals: dict[str, NDArray[np.uint64]] = defaultdict(lambda: np.zeros((2, _MAX_SHARDS), "<u8"))
    for places, _ in partitions:
        for split, own in splits_in(run, places):
            finest = shard_number(places["point"][own], _MAX_SHARDS)
            np.add.at(totals[split][0], finest, places["size"][own])
            np.add.at(totals[split][1], finest, np.uint64(1))
    room = run.job.max_size - run.plugins.load(Writer, run.job.writer).overhead
    return {
        split: run.job.fixed_count(split) or _fewest_that_fit(own, room)
        for split, own in totals.items()
    }


def name_of_shard(run: Run, split: str, number: int) -> str:
    extension = run.plugins.load(Writer, run.job.writer).extension
    return shard_name(split, number, extension, by_field=run.job.by_field)


def plan_shards(run: Run, partitions: Iterable[Placements], counts: dict[str, int]) -> list[Shard]:
    """Return the shards that have samples, in the order of their names."""
    sums = {split: _Sums(count) for split, count in counts.items()}
    parts: set[str] = set()
    for places, digests in partitions:
        parts.update(digests)
        for split, own in splits_in(run, places):
            sums[split].add(places["point"][own], {k: v[own] for k, v in digests.items()})
    shards = [
        _shard_of(run, split, number, own, sorted(parts))
        for split, own in sums.items()
        for number in np.flatnonzero(own.samples).tolist()
    ]
    return sorted(shards, key=lambda shard: shard.name)


class _Sums:
    """Sums over the samples of each shard of a split, which are the same in any order."""

    def __init__(self, count: int) -> None:
        self.samples, self.points = np.zeros((2, count), np.uint64)
        self.digests: dict[str, NDArray[np.uint64]] = defaultdict(
            lambda: np.zeros((count, 2), np.uint64)
        )

    def add(self, points: NDArray[np.uint64], digests: dict[str, NDArray[np.uint64]]) -> None:
        numbers = shard_number(points, len(self.samples))
        np.add.at(self.samples, numbers, np.uint64(1))
        np.add.at(self.points, numbers, points)
        for part, own in digests.items():
            np.add.at(self.digests[part], numbers, own)


def _shard_of(run: Run, split: str, number: int, sums: _Sums, parts: Collection[str]) -> Shard:
    name, files = name_of_shard(run, split, number), []
    for part in parts:
        content = sums.digests[part][number].tobytes().hex()
        if part != WHOLE:
            # The points stand for the samples that have only a placeholder here.
            content = digest_of(part, content, int(sums.points[number]))
        identity = digest_of(run.job.writer.fingerprint, content)
        files.append(ShardFile(file_of(name, part), part, content, identity))
    return Shard(name, split, number, int(sums.samples[number]), files)


def _fewest_that_fit(totals: NDArray[np.uint64], room: int) -> int:
    """Return the smallest power of two at which every shard fits, or is down to one sample."""
    count = 1
    while count < _MAX_SHARDS:
        sizes, samples = totals.reshape(2, count, -1).sum(axis=2)
        if not np.any((sizes > room) & (samples > 1)):
            break
        count *= 2
    return count
