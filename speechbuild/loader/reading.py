"""Reads only the fields that a loader wants: batch by batch, or ahead in long stretches."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa

from speechbuild.dataset.format import member_names, sample_key, shard_paths_in
from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import MemberBytes, SampleDict, SampleLocation
from speechbuild.loader.buckets import Ints
from speechbuild.loader.flac import decode_flac_quickly

#: The scalars that the index has just as a sample's JSON does. Any other needs the JSON.
_IN_INDEX = {"id", "key", "source", "split", "duration", "sample_rate", "bucket", "speaker", "text"}
#: Those of them that the JSON lacks, and that have few values.
_CODED = {"source", "split"}
#: Sequential access reads a shard in blocks of this many bytes.
_BLOCK_SIZE = 16 << 20
#: Reading through a gap of this many bytes takes less time than starting another read.
_MAX_GAP = 512 << 10


class FieldReader:
    """Reads some fields of samples, given their rows in the index.

    It keeps the byte ranges in arrays, not Python objects, so that forked workers share its memory.
    """

    def __init__(self, dataset: DatasetReader, fields: Collection[str]) -> None:
        self._shard_reader, index = dataset.shard_reader, dataset.index_reader
        scalars = _stored_scalars(dataset, fields)
        # The ids and texts of a large dataset would fill the memory, so its JSON supplies them.
        held = (scalars & _IN_INDEX) - _CODED if index.is_small else set()
        self._columns = {name: _in_one_chunk(dataset.index[name]) for name in held}
        self._makes_keys = "key" in scalars - held
        if self._makes_keys:
            scalars.add("source")
        self._coded = {name: index.read_codes(name) for name in scalars & _CODED}
        #: `shards` has the number of each sample's shard.
        self._shard_names, self.shards = index.read_codes("shard")
        wanted = member_names(dataset.info["fields"].keys() & set(fields))
        if scalars - held - _CODED:
            wanted.add("json")
        self._ranges = _tabulate_ranges(dataset, wanted)

    def read(self, rows: Ints) -> list[SampleDict]:
        """Return the samples in these rows."""
        return self.decode(rows, self.fetch(rows))

    def fetch(self, rows: Ints, max_gap: int = 0) -> list[MemberBytes]:
        """Return the bytes of the wanted members of the samples in these rows."""
        ids = [None] * len(rows)
        if "id" in self._columns:
            ids = self._columns["id"].take(pa.array(rows, pa.int64())).to_pylist()
        shards = self.shards[rows].tolist()
        members = {name: own[rows].tolist() for name, own in self._ranges.items()}
        locations = []
        for number, sample_id in enumerate(ids):
            ranges = {name: tuple(own[number]) for name, own in members.items() if own[number][1]}
            locations.append(SampleLocation(sample_id, self._shard_names[shards[number]], ranges))
        return self._shard_reader.fetch(locations, max_gap)

    def decode(self, rows: Ints, fetched: Iterable[MemberBytes]) -> list[SampleDict]:
        """Return the samples in these rows, from what `fetch` gave for them."""
        indices = pa.array(rows, pa.int64())
        columns = {name: column.take(indices).to_pylist() for name, column in self._columns.items()}
        for name, (values, codes) in self._coded.items():
            columns[name] = [values[code] for code in codes[rows].tolist()]
        shards = self.shards[rows].tolist()
        samples = []
        for number, members in enumerate(fetched):
            scalars = {name: values[number] for name, values in columns.items()}
            shard = self._shard_names[shards[number]]
            sample = self._shard_reader.decode(shard, scalars, members, decoder=decode_flac_quickly)
            if self._makes_keys:
                sample["key"] = sample_key(sample["source"], sample["id"])
            samples.append(sample)
        return samples

    def number_blocks(self, rows: Ints, passes: Ints) -> Ints:
        """Return a number for each draw, which is equal for those in one block in one pass."""
        block_in_shard = np.zeros(len(rows), np.intp)
        for ranges in self._ranges.values():
            np.maximum(block_in_shard, ranges[rows, 0] // _BLOCK_SIZE, out=block_in_shard)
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
        if name not in dataset.column_names:
            scalars.remove(name)
    return scalars


def _tabulate_ranges(dataset: DatasetReader, wanted: set[str]) -> dict[str, Ints]:
    """Return each sample's offset and size, for each of the wanted members that any sample has.

    A size of 0 means that the sample lacks the member.
    """
    largest = max(file["bytes"] for file in shard_paths_in(dataset.info).values())
    dtype = np.uint32 if largest < 2**32 else np.int64
    ranges: dict[str, Ints] = defaultdict(lambda: np.zeros((len(dataset), 2), dtype))
    first = 0
    for table in dataset.scan_index("members"):
        for per_sample in table["members"].chunks:
            members = per_sample.flatten()
            rows = first + np.asarray(per_sample.value_parent_indices())
            names = members.field("name").dictionary_encode()
            for code, name in enumerate(names.dictionary.to_pylist()):
                if name in wanted:
                    own = np.flatnonzero(np.asarray(names.indices) == code)
                    for column, part in enumerate(("offset", "size")):
                        ranges[name][rows[own], column] = np.asarray(members.field(part))[own]
            first += len(per_sample)
    return dict(ranges)


def _in_one_chunk(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_string(column.type):
        # One chunk of plain strings ends at 2 GB.
        column = column.cast(pa.large_string())
    return column.combine_chunks()
