"""All the rows of a build, before any step.

They are held in batches, as lines of JSON beside a few numbers for each. Most batches are on disk.
"""

import struct
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from speechbuild.cache.spill import Spill
from speechbuild.decisions.rulings import Expectation
from speechbuild.digests import canonical_json, digest_of, number_of, repeated_values
from speechbuild.drops import DropRecord
from speechbuild.grouping import in_groups
from speechbuild.redaction import redact_urls
from speechbuild.sources.locations import LocatedRow
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import LISTED, span_number
from speechbuild.sources.scalars import printable

#: A hash of each part of a row, by which a dry run tells what has changed.
TRAITS = np.dtype(
    [(name, "<u8") for name in ("key", "recording", "span", "text", "columns", "split")]
)
# `citation` is a hash of the row with its origin and its stated duration, which is 0 if unknown.
_NUMBERS = np.dtype(
    [
        ("traits", TRAITS),
        ("digest", "<u8", 2),
        ("citation", "<u8"),
        ("offset", "<f8"),
        ("stated", "<f8"),
    ]
)
_pack_numbers = struct.Struct("<6Q16sQ2d").pack
_decode = msgspec.json.Decoder(LocatedRow).decode
_BYTES_PER_CHUNK = 1 << 24


def encode_batch(rows: Sequence[LocatedRow]) -> tuple[bytes, bytes]:
    """Return the lines and the numbers of a batch."""
    lines = b"".join(canonical_json(each) + b"\n" for each in rows)
    return lines, b"".join(map(_numbers_of, rows))


def rejection(source: str, utterance_id: str | None, origin: str, drop: DropRecord) -> DropRecord:
    """Return the record of a source's row that is dropped before any step."""
    detail = redact_urls(printable(drop.detail))
    return DropRecord(drop.reason, detail, drop.faulty, "source", utterance_id, source, "", origin)


class RowTable:
    """The rows that the hash stage has accepted, by number, and the records of the others."""

    def __init__(self) -> None:
        self._lines, self._numbers = Spill(), Spill()
        #: The number of each batch's first row, and then the number of rows.
        self._starts = [0]
        #: The bytes of the rows as they were added.
        self.size = 0
        #: The drops that came before any step.
        self.rejected: list[DropRecord] = []
        #: By source: all its rows.
        self.totals: Counter[str] = Counter()
        #: The keys of the rejected rows that their publisher holds out.
        self.withheld: list[int] = []
        self.expected_decisions: list[Expectation] = []
        #: The files of the cache that hold its batches.
        self.cached_batches: list[Path] = []

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, number: int) -> LocatedRow:
        batch = bisect_right(self._starts, number) - 1
        place = number - self._starts[batch]
        return _decode(self._lines[batch].split(b"\n", place + 1)[place])

    @property
    def faulty(self) -> Counter[str]:
        """By source: the rejected rows that are unreadable."""
        return Counter(drop.source for drop in self.rejected if drop.faulty)

    def add_batch(self, lines: bytes, numbers: bytes) -> None:
        """Add what `encode_batch` gave."""
        self._lines.append(lines)
        self._numbers.append(numbers)
        self.size += len(lines)
        self._starts.append(len(self) + len(numbers) // _NUMBERS.itemsize)

    def numbers(self) -> Iterator[NDArray[np.void]]:
        """Yield the rows' numbers, a few megabytes at a time."""
        for blocks in in_groups(self._numbers, len, _BYTES_PER_CHUNK):
            yield np.frombuffer(b"".join(blocks), _NUMBERS)

    def lines(self) -> Iterator[tuple[list[bytes], NDArray[np.void]]]:
        """Yield the rows' lines with their numbers, a few megabytes at a time."""
        batches = zip(self._lines, self._numbers, strict=True)
        for chunk in in_groups(batches, lambda batch: len(batch[0]), _BYTES_PER_CHUNK):
            lines, numbers = map(b"".join, zip(*chunk, strict=True))
            yield lines.split(b"\n")[:-1], np.frombuffer(numbers, _NUMBERS)

    def gather_traits(self, *names: str) -> NDArray[np.void]:
        """Return some of the `TRAITS` of every row, or all."""
        traits = np.zeros(len(self), [(name, "<u8") for name in names] or TRAITS)
        first = 0
        for numbers in self.numbers():
            traits[first : first + len(numbers)] = numbers["traits"][list(traits.dtype.names or ())]
            first += len(numbers)
        return traits

    def rewrite(
        self, numbers: Iterable[int], change: Callable[[int, LocatedRow], LocatedRow | None]
    ) -> None:
        """Replace these rows, in ascending order, by what `change` gives. None removes a row."""
        starts = self._starts
        sizes = np.diff(starts)
        for batch, own in groupby(numbers, lambda number: bisect_right(starts, number) - 1):
            lines = self._lines[batch].split(b"\n")[:-1]
            packed = [each.tobytes() for each in np.frombuffer(self._numbers[batch], _NUMBERS)]
            for number in own:
                place = number - starts[batch]
                old = _decode(lines[place])
                new = change(number, old)
                if new is None:
                    lines[place] = packed[place] = b""
                    sizes[batch] -= 1
                elif new is not old:
                    lines[place], packed[place] = canonical_json(new), _numbers_of(new)
            self._lines[batch] = b"".join(line + b"\n" for line in lines if line)
            self._numbers[batch] = b"".join(packed)
        self._starts = [0, *np.cumsum(sizes).tolist()]

    def drop_repeated_ids(self) -> None:
        """Reject all but one row of each id. Digests decide, so one row wins in any order."""
        keys = repeated_values(each["traits"]["key"] for each in self.numbers())
        if not len(keys):
            return
        contenders, first = defaultdict(list), 0
        for lines, numbers in self.lines():
            for place in np.flatnonzero(np.isin(numbers["traits"]["key"], keys)).tolist():
                located = _decode(lines[place])
                row = located.row
                contender = _precedence(row), first + place, row.source, row.id, located.origin
                contenders[row.root_key].append(contender)
            first += len(lines)
        losers = []
        for _, group in sorted(contenders.items()):
            (*_, kept), *others = sorted(group)
            drop = DropRecord("duplicate_id", f"the row at {kept} is kept")
            for _, number, source, name, origin in others:
                self.rejected.append(rejection(source, name, origin, drop))
                losers.append(number)
        self.rewrite(sorted(losers), lambda *_: None)

    def row_digests(self) -> Iterator[NDArray[np.void]]:
        """Yield each row's key and the digest of its audio, those that were withheld included."""
        for numbers in self.numbers():
            traits, digests = numbers["traits"], np.zeros(len(numbers), LISTED)
            digests["row"] = traits["key"]
            digests["row_audio"] = traits["recording"] ^ traits["span"]
            yield digests
        yield np.array([(key, 0) for key in self.withheld], LISTED)

    def digest(self) -> str:
        """Return a digest of all that the rows put into a dataset, whatever their order."""
        digests, citations = np.zeros(2, np.uint64), 0
        for numbers in self.numbers():
            digests += numbers["digest"].sum(axis=0, dtype=np.uint64)
            # Origins and stated durations count only for dropped.jsonl and flagged.jsonl.
            citations += int(numbers["citation"].sum())
        return digest_of(digests.tolist(), citations % 2**64, self.rejected)


def _numbers_of(located: LocatedRow) -> bytes:
    row = located.row
    digest = xxh3_128_digest(canonical_json(row))
    texts = {name: value for name, value in row.scalars.items() if name.endswith("text")}
    others = {name: value for name, value in row.scalars.items() if name not in texts}
    return _pack_numbers(
        number_of(row.root_key),
        number_of(row.span.digest),
        span_number(row.span),
        _hash(texts),
        _hash([others, row.sidecars] if row.sidecars else others),
        _hash(row.split),
        digest,
        xxh3_64_intdigest(digest + f"{located.origin} {located.stated_duration}".encode()),
        row.span.offset,
        located.stated_duration or 0,
    )


def _precedence(row: Row) -> tuple[bytes, bytes]:
    """Return a sort key in which sidecars only break ties, so a new step changes no winner."""
    own = (
        row.id,
        row.source,
        row.split,
        row.root_key,
        row.span.as_key(),
        row.scalars,
        row.blobs,
        row.decoded_seconds,
    )
    return xxh3_128_digest(canonical_json(own)), canonical_json(row.sidecars)


def _hash(value: Any) -> int:
    return xxh3_64_intdigest(canonical_json(value))
