"""Decides which sample goes in which shard, from a few numbers for each."""

import struct
from collections import defaultdict
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.api.writer import Writer
from speechbuild.dataset.format import sample_key
from speechbuild.digests import digest_of, digest_unordered, number_of, position_of, repeated_values
from speechbuild.engine.rows import Row
from speechbuild.engine.run import Run
from speechbuild.engine.samples import digest_sample, sample_of

Positions = TypeVar("Positions", int, NDArray[Any])

_MAX_SHARDS = 1 << 19
_NUMBERS = np.dtype([("position", "<u8"), ("size", "<u8"), ("digest", "<u8", 2)])
_pack_numbers = struct.Struct("<QQ16s").pack


class Shard(Struct, frozen=True):
    name: str
    split: str
    #: Stands for its samples.
    content: str
    #: Equal identities give equal bytes.
    identity: str


def shard_position(row: Row) -> int:
    return position_of("shard", sample_key(row.source, row.id))


class Assignment:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._writer = run.plugin(Writer, run.job.writer)
        self._splits: dict[str, bytearray] = defaultdict(bytearray)

    def add(self, row: Row) -> int:
        """Return the digest of the sample that the row makes."""
        job = self._run.job
        size = self._writer.size(sample_of(row, job, self._run.cache.packs))
        digest = digest_sample(row, job)
        self._splits[row.split] += _pack_numbers(shard_position(row), size, bytes.fromhex(digest))
        return number_of(digest)

    def remove(self, split: str, is_removed: NDArray[np.bool_]) -> None:
        """Take out some of a split's rows, which are in the order that they were added."""
        self._splits[split] = bytearray(self._numbers(split)[~is_removed].tobytes())
        if not self._splits[split]:
            del self._splits[split]

    def repeated_positions(self) -> set[int]:
        positions = [self._numbers(split)["position"] for split in self._splits]
        return repeated_values(np.concatenate(positions))

    def counts(self) -> dict[str, int]:
        """For each split, the number of shards, the empty ones included."""
        job = self._run.job
        room = job.max_size - self._writer.overhead
        return {
            split: job.fixed_count(split) or _shard_count(self._numbers(split), room)
            for split in self._splits
        }

    def name(self, split: str, position: int, counts: dict[str, int]) -> str:
        return f"{split}-{_shard_number(position, counts[split]):06d}.{self._writer.extension}"

    def shards(self, counts: dict[str, int]) -> list[Shard]:
        job, shards = self._run.job, []
        for split in self._splits:
            samples = self._numbers(split)
            samples = samples[np.argsort(samples["position"])]
            numbers = _shard_number(samples["position"], counts[split])
            for own in np.split(samples, np.flatnonzero(np.diff(numbers)) + 1):
                name = self.name(split, int(own["position"][0]), counts)
                content = digest_unordered(own["digest"])
                identity = digest_of(job.writer.fingerprint, content)
                shards.append(Shard(name, split, content, identity))
        return sorted(shards, key=lambda shard: shard.name)

    def _numbers(self, split: str) -> NDArray[np.void]:
        return np.frombuffer(self._splits[split], _NUMBERS)


def _shard_count(samples: NDArray[np.void], room: int) -> int:
    """The smallest power of two at which every shard fits, or is down to one sample."""
    count = 1
    while count < _MAX_SHARDS:
        numbers = _shard_number(samples["position"], count).astype(np.int64)
        totals = np.bincount(numbers, weights=samples["size"])
        if not np.any((totals > room) & (np.bincount(numbers) > 1)):
            break
        count *= 2
    return count


def _shard_number(position: Positions, count: int) -> Positions:
    """Equal ranges of positions. Only their top halves are used, so that uint64 cannot overflow."""
    number: Positions = (position >> 32) * count >> 32
    return number
