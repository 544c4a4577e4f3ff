"""Reads only the fields that a loader wants: batch by batch, or ahead in long stretches."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa

from speechbuild.dataset.format import member_names
from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import MemberBytes, SampleDict, SampleLocation
from speechbuild.loader.buckets import Ints
from speechbuild.loader.flac import decode_flac_quickly

#: The scalars that the index has just as a sample's JSON does. Any other needs the JSON.
_IN_INDEX = {"id", "key", "source", "split", "duration", "sample_rate", "bucket", "speaker", "text"}
#: Sequential access reads a shard in blocks of this many bytes.
_BLOCK_SIZE = 16 << 20
#: Reading through a gap of this many bytes takes less time than starting another read.
_MAX_GAP = 512 << 10


class FieldReader:
    """Reads some fields of samples, given their rows in the index.

    It keeps the byte ranges in arrays, not Python objects, so that forked workers share its memory.
    """

    def __init__(self, dataset: DatasetReader, fields: Collection[str]) -> None:
        self._shard_reader = dataset.shard_reader
        scalars = _stored_scalars(dataset, fields)
        self._columns = {name: _in_one_chunk(dataset.index[name]) for name in scalars & _IN_INDEX}
        shards = dataset.index["shard"].combine_chunks().dictionary_encode()
        self._shard_names = shards.dictionary.to_pylist()
        #: The number of each sample's shard.
        self.shards = np.asarray(shards.indices, np.intp)
        wanted = member_names(dataset.info["fields"].keys() & set(fields))
        if scalars - _IN_INDEX:
            wanted.add("json")
        self._member_names, self._offsets, self._sizes = _tabulate_ranges(dataset.index, wanted)

    def read(self, rows: Ints) -> list[SampleDict]:
        """Return the samples in these rows."""
        return self.decode(rows, self.fetch(rows))

    def fetch(self, rows: Ints, max_gap: int = 0) -> list[MemberBytes]:
        """Return the bytes of the wanted members of the samples in these rows."""
        ids = self._columns["id"].take(pa.array(rows, pa.int64())).to_pylist()
        shards = self.shards[rows].tolist()
        offsets, sizes = self._offsets[rows].tolist(), self._sizes[rows].tolist()
        locations = []
        for number, sample_id in enumerate(ids):
            members = zip(self._member_names, offsets[number], sizes[number], strict=True)
            ranges = {name: (offset, size) for name, offset, size in members if size}
            locations.append(SampleLocation(sample_id, self._shard_names[shards[number]], ranges))
        return self._shard_reader.fetch(locations, max_gap)

    def decode(self, rows: Ints, fetched: Iterable[MemberBytes]) -> list[SampleDict]:
        """Return the samples in these rows, from what `fetch` gave for them."""
        indices = pa.array(rows, pa.int64())
        columns = {name: column.take(indices).to_pylist() for name, column in self._columns.items()}
        shards = self.shards[rows].tolist()
        samples = []
        for number, members in enumerate(fetched):
            scalars = {name: values[number] for name, values in columns.items()}
            shard = self._shard_names[shards[number]]
            sample = self._shard_reader.decode(shard, scalars, members, decoder=decode_flac_quickly)
            samples.append(sample)
        return samples

    def number_blocks(self, rows: Ints, passes: Ints) -> Ints:
        """Return a number for each draw, which is equal for those in one block in one pass."""
        block_in_shard = self._offsets[rows].max(axis=1, initial=0) // _BLOCK_SIZE
        shape = passes.max(initial=0) + 1, len(self._shard_names), block_in_shard.max(initial=0) + 1
        return np.asarray(np.ravel_multi_index((passes, self.shards[rows], block_in_shard), shape))


class ReadAhead:
    """Serves one worker's draws. It reads each block once, and keeps only what is still to come."""

    def __init__(self, reader: FieldReader, draws: Ints, rows: Ints, passes: Ints) -> None:
        """`draws` are this worker's. `rows` and `passes` are those of the whole `EpochPlan`."""
        self._reader = reader
        self._rows = rows
        self._draws = np.sort(draws)
        self._blocks = reader.number_blocks(rows[self._draws], passes[self._draws])
        self._by_block = np.argsort(self._blocks, kind="stable")
        self._sorted_blocks = self._blocks[self._by_block]
        self._fetched: dict[int, MemberBytes] = {}

    def read(self, draws: Ints) -> list[SampleDict]:
        """Return the samples of these draws. Each draw may be asked for once."""
        lacking = [draw for draw in draws.tolist() if draw not in self._fetched]
        for block in np.unique(self._blocks[np.searchsorted(self._draws, lacking)]):
            self._fetch_block(block)
        fetched = [self._fetched.pop(draw) for draw in draws.tolist()]
        return self._reader.decode(self._rows[draws], fetched)

    def _fetch_block(self, block: int) -> None:
        start, stop = np.searchsorted(self._sorted_blocks, [block, block + 1])
        draws = self._draws[self._by_block[start:stop]]
        fetched = self._reader.fetch(self._rows[draws], _MAX_GAP)
        self._fetched.update(zip(draws.tolist(), fetched, strict=True))


def _stored_scalars(dataset: DatasetReader, fields: Collection[str]) -> set[str]:
    """Return the scalars to read for these fields. `speaker_id`, say, needs `speaker`."""
    scalars = {"id", *fields}.difference(dataset.info["fields"])
    for name in scalars.intersection(dataset.numberings):
        scalars.add(dataset.numberings[name].field)
        if name not in dataset.index.column_names:
            scalars.remove(name)
    return scalars


def _tabulate_ranges(index: pa.Table, wanted: set[str]) -> tuple[list[str], Ints, Ints]:
    """Return the wanted members that any sample has, and their offsets and sizes.

    Both tables have a row for each sample and a column for each member. A size of 0 means that the
    sample lacks the member.
    """
    per_sample = index["members"].combine_chunks()
    members, rows = per_sample.flatten(), np.asarray(per_sample.value_parent_indices())
    encoded = members.field("name").dictionary_encode()
    all_names, name_numbers = encoded.dictionary.to_pylist(), np.asarray(encoded.indices)
    names = [name for name in all_names if name in wanted]
    offsets, sizes = np.zeros((2, len(index), len(names)), np.int64)
    for column, name in enumerate(names):
        has_name = name_numbers == all_names.index(name)
        offsets[rows[has_name], column] = np.asarray(members.field("offset"))[has_name]
        sizes[rows[has_name], column] = np.asarray(members.field("size"))[has_name]
    return names, offsets, sizes


def _in_one_chunk(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_string(column.type):
        # One chunk of plain strings ends at 2 GB.
        column = column.cast(pa.large_string())
    return column.combine_chunks()
