"""Decides which sample goes in which shard, from a few numbers for each."""

import struct
from collections import defaultdict
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.api.writer import Writer
from speechbuild.dataset.format import sample_key
from speechbuild.digests import digest_of, digest_unordered, hash_point, number_of, repeated_values
from speechbuild.job.run import Run
from speechbuild.shards.samples import digest_sample, sample_of
from speechbuild.sources.rows import Row

Points = TypeVar("Points", int, NDArray[Any])

_MAX_SHARDS = 1 << 19
_NUMBERS = np.dtype([("point", "<u8"), ("size", "<u8"), ("digest", "<u8", 2)])
_pack_numbers = struct.Struct("<QQ16s").pack


class Shard(Struct, frozen=True):
    name: str
    split: str
    #: Stands for its samples.
    content: str
    #: Equal identities give equal bytes.
    identity: str


def shard_point(row: Row) -> int:
    """Return the point between 0 and 2**64 that decides a row's shard and its place in it."""
    return hash_point("shard", sample_key(row.source, row.id))


class Assignment:
    """Collects each sample's point, size and digest, and divides the samples into shards."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._writer = run.plugins.load(Writer, run.job.writer)
        self._splits: dict[str, bytearray] = defaultdict(bytearray)

    def add(self, row: Row) -> int:
        """Add a row, and return the digest of the sample that it makes."""
        job = self._run.job
        size = self._writer.size(sample_of(row, job, self._run.cache.packs))
        digest = digest_sample(row, job)
        self._splits[row.split] += _pack_numbers(shard_point(row), size, bytes.fromhex(digest))
        return number_of(digest)

    def remove(self, split: str, is_removed: NDArray[np.bool_]) -> None:
        """Take out some of a split's rows, which are in the order that they were added."""
        self._splits[split] = bytearray(self._numbers(split)[~is_removed].tobytes())
        if not self._splits[split]:
            del self._splits[split]

    def repeated_points(self) -> set[int]:
        """Return the points that several samples have."""
        points = [self._numbers(split)["point"] for split in self._splits]
        return repeated_values(np.concatenate(points))

    def counts(self) -> dict[str, int]:
        """Return each split's number of shards, the empty ones included."""
        job = self._run.job
        room = job.max_size - self._writer.overhead
        return {
            split: job.fixed_count(split) or _shard_count(self._numbers(split), room)
            for split in self._splits
        }

    def name(self, split: str, point: int, counts: dict[str, int]) -> str:
        """Return the name of the shard that holds a point."""
        return f"{split}-{_shard_number(point, counts[split]):06d}.{self._writer.extension}"

    def shards(self, counts: dict[str, int]) -> list[Shard]:
        """Return the shards that have samples, in the order of their names."""
        job, shards = self._run.job, []
        for split in self._splits:
            samples = self._numbers(split)
            samples = samples[np.argsort(samples["point"])]
            numbers = _shard_number(samples["point"], counts[split])
            for own in np.split(samples, np.flatnonzero(np.diff(numbers)) + 1):
                name = self.name(split, int(own["point"][0]), counts)
                content = digest_unordered(own["digest"])
                identity = digest_of(job.writer.fingerprint, content)
                shards.append(Shard(name, split, content, identity))
        return sorted(shards, key=lambda shard: shard.name)

    def _numbers(self, split: str) -> NDArray[np.void]:
        return np.frombuffer(self._splits[split], _NUMBERS)


def _shard_count(samples: NDArray[np.void], room: int) -> int:
    """Return the smallest power of two at which every shard fits, or is down to one sample."""
    count = 1
    while count < _MAX_SHARDS:
        numbers = _shard_number(samples["point"], count).astype(np.int64)
        totals = np.bincount(numbers, weights=samples["size"])
        if not np.any((totals > room) & (np.bincount(numbers) > 1)):
            break
        count *= 2
    return count


def _shard_number(point: Points, count: int) -> Points:
    """Return the shard of each point. Only a point's top half counts, so uint64 cannot overflow."""
    number: Points = (point >> 32) * count >> 32
    return number
