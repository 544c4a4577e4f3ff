"""Reads samples out of shards, by the byte ranges that the index gives for their members.

A member is one of a sample's files in a shard, such as `flac`, `json` or `log_mel.npy`. Indexing a
dataset, the loader and the exporters all read through this module.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from speechbuild.audio import Audio, decode_flac
from speechbuild.dataset.format import SHARDS, decode_array, shard_paths_in
from speechbuild.dataset.numbers import Numberings
from speechbuild.dataset.shard_files import file_of
from speechbuild.dataset.store import ByteRange, Store
from speechbuild.errors import DatasetError

#: A sample as it is read: its scalars, audio and arrays, by field.
SampleDict = dict[str, Any]
#: The content of a sample's members, by name.
MemberBytes = dict[str, bytes]


class SampleLocation(NamedTuple):
    """Where to find the members that are wanted of one sample."""

    #: For messages, if it is known.
    id: str | None
    shard: str
    members: Mapping[str, ByteRange]


class ShardReader:
    """Fetches members and decodes them. It holds no open file, so it can be pickled and forked."""

    def __init__(self, store: Store, description: dict[str, Any]) -> None:
        self._store = store
        self._description = description
        self._sizes = {name: file["bytes"] for name, file in shard_paths_in(description).items()}

    @cached_property
    def numberings(self) -> Numberings:
        """The numberings that `decode` applies."""
        return Numberings(self._description)

    def fetch(self, locations: Sequence[SampleLocation], max_gap: int = 0) -> list[MemberBytes]:
        """Return the bytes of each sample's members.

        Members that lie within `max_gap` bytes of each other come in one read. Raises DatasetError
        if a shard cannot be read, or if the dataset was rebuilt since it was opened.
        """
        by_file: dict[str, list[tuple[ByteRange, int, str]]] = defaultdict(list)
        for number, location in enumerate(locations):
            for name, byte_range in location.members.items():
                by_file[file_of(location.shard, name)].append((byte_range, number, name))
        fetched: list[MemberBytes] = [{} for _ in locations]
        for file, wanted in by_file.items():
            ranges, owners, names = zip(*sorted(wanted), strict=True)
            with self._explaining_damage(file, locations[owners[0]].id):
                contents = self._read_ranges(f"{SHARDS}/{file}", ranges, max_gap)
            for owner, name, content in zip(owners, names, contents, strict=True):
                fetched[owner][name] = content
        self.check_not_rebuilt()
        return fetched

    def decode(
        self,
        shard: str,
        scalars: Mapping[str, Any],
        members: MemberBytes,
        *,
        decode_audio: bool = True,
        decoder: Callable[[bytes], Audio] = decode_flac,
    ) -> SampleDict:
        """Return the sample with these members, and its numbers.

        `scalars` are from the sample's row of the index. They must include `id` unless the members
        include the JSON. Without `decode_audio`, each audio field is the content of its FLAC file.
        """
        sample = dict(scalars)
        with self._explaining_damage(shard, scalars.get("id")):
            for name, content in members.items():
                field, _, encoding = name.rpartition(".")
                if encoding == "json":
                    sample |= json.loads(content)
                elif encoding == "npy":
                    sample[field] = decode_array(content)
                elif encoding == "flac" and decode_audio:
                    sample[field or "audio"] = decoder(content).samples
                elif encoding == "flac":
                    sample[field or "audio"] = content
            if sample["id"] != scalars.get("id", sample["id"]):
                raise ValueError("another sample is in its place")
            self.numberings.apply(sample)
        return sample

    def check_not_rebuilt(self) -> None:
        """Raise DatasetError if a build has replaced the dataset, or is replacing it now."""
        try:
            self._store.refuse_rebuilt(self._description["fingerprint"])
        except OSError as error:
            raise DatasetError(f"{self._store.location} cannot be read: {error}") from None

    def _read_ranges(self, file: str, ranges: Sequence[ByteRange], max_gap: int) -> list[bytes]:
        """Return the bytes of each of the ranges, which ascend. Neighbours share a read."""
        reads: list[ByteRange] = []
        read_numbers = []
        for offset, size in ranges:
            start, end = offset, offset + size
            if reads and offset - sum(reads[-1]) <= max_gap:
                start, last_size = reads.pop()
                end = max(end, start + last_size)
            reads.append((start, end - start))
            read_numbers.append(len(reads) - 1)
        blocks = self._store.read_ranges(file, reads, self._sizes[file])
        contents = []
        for (offset, size), number in zip(ranges, read_numbers, strict=True):
            start = offset - reads[number][0]
            contents.append(blocks[number][start : start + size])
        return contents

    @contextmanager
    def _explaining_damage(self, shard: str, sample_id: str | None) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, RuntimeError, EOFError) as error:
            self.check_not_rebuilt()
            sample = "a sample" if sample_id is None else repr(sample_id)
            raise DatasetError(
                f"{self._store.location}/{SHARDS}/{shard}: cannot read {sample}: {error}. "
                "`speechbuild verify` tells whether the shard is damaged."
            ) from error
