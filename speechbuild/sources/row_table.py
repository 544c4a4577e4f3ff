"""All the rows of a build, before any step.

A million rows are held as encoded bytes, beside a table with a few numbers for each.
"""

import struct
from collections import Counter
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from speechbuild.decisions.rulings import Expectation
from speechbuild.digests import canonical_json, digest_of, digest_unordered, number_of
from speechbuild.drops import DropRecord
from speechbuild.redaction import redact_urls
from speechbuild.sources.locations import Location
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import LISTED, span_number
from speechbuild.sources.scalars import printable

#: A hash of each part of a row, by which a dry run tells what has changed.
TRAITS = np.dtype(
    [(name, "<u8") for name in ("key", "recording", "span", "text", "columns", "split")]
)
# `citation` is a hash of the row with its origin and its stated duration.
_NUMBERS = np.dtype(
    [("traits", TRAITS), ("digest", "<u8", 2), ("citation", "<u8"), ("offset", "<f8")]
)
_pack_numbers = struct.Struct("<6Q16sQd").pack


class LocatedRow(Struct, frozen=True, array_like=True, gc=False):
    """A row, with the source locations that it leaves out."""

    row: Row
    location: Location
    origin: str
    stated_duration: float | None
    #: By digest.
    sidecar_paths: dict[str, str]


_decode = msgspec.json.Decoder(LocatedRow).decode


class RowTable:
    def __init__(self) -> None:
        self._encoded: list[bytes] = []
        self._packed = bytearray()
        #: The drops that came before any step.
        self.rejected: list[DropRecord] = []
        #: By source: all its rows, and those among the rejected that are unreadable.
        self.totals: Counter[str] = Counter()
        self.faulty: Counter[str] = Counter()
        #: The keys of the rejected rows that their publisher holds out.
        self.withheld: list[int] = []
        self.expected_decisions: list[Expectation] = []

    def __len__(self) -> int:
        return len(self._encoded)

    def __getitem__(self, number: int) -> LocatedRow:
        return _decode(self._encoded[number])

    def __setitem__(self, number: int, located: LocatedRow) -> None:
        self._encoded[number] = canonical_json(located)
        self.numbers[number] = np.frombuffer(_numbers_of(located), _NUMBERS)[0]

    @property
    def numbers(self) -> NDArray[np.void]:
        return np.frombuffer(self._packed, _NUMBERS)

    @property
    def traits(self) -> NDArray[np.void]:
        return self.numbers["traits"]

    def append(self, located: LocatedRow) -> None:
        """Add a row, with a hash of each of its parts."""
        self._encoded.append(canonical_json(located))
        self._packed += _numbers_of(located)

    def reject(self, source: str, utterance_id: str | None, origin: str, drop: DropRecord) -> None:
        """Record that a source's row is dropped before any step."""
        detail = redact_urls(printable(drop.detail))
        self.rejected.append(
            DropRecord(
                drop.reason, detail, drop.faulty, "source", utterance_id, source, origin=origin
            )
        )
        self.faulty[source] += drop.faulty

    def drop_repeated_ids(self) -> None:
        """Reject all but one row of each id. Digests decide, so one row wins in any order."""
        keys, counts = np.unique(self.traits["key"], return_counts=True)
        repeated = np.flatnonzero(np.isin(self.traits["key"], keys[counts > 1])).tolist()
        kept_origins: dict[str, str] = {}
        losers = set()
        for number in sorted(repeated, key=lambda number: _precedence(self[number].row)):
            located = self[number]
            row = located.row
            if row.root_key in kept_origins:
                drop = DropRecord(
                    "duplicate_id", f"the row at {kept_origins[row.root_key]} is kept"
                )
                self.reject(row.source, row.id, located.origin, drop)
                losers.add(number)
            else:
                kept_origins[row.root_key] = located.origin
        if losers:
            self._encoded = [each for at, each in enumerate(self._encoded) if at not in losers]
            self._packed = bytearray(np.delete(self.numbers, list(losers)).tobytes())

    def row_digests(self) -> NDArray[np.void]:
        """Return each row's key and the digest of its audio, those that were withheld included."""
        digests = np.zeros(len(self) + len(self.withheld), LISTED)
        digests["row"] = np.append(self.traits["key"], np.array(self.withheld, np.uint64))
        digests["row_audio"][: len(self)] = self.traits["recording"] ^ self.traits["span"]
        return digests[np.argsort(digests["row"])]

    def digest(self) -> str:
        """Return a digest of all that the rows put into a dataset."""
        # Origins and stated durations count only for dropped.jsonl and flagged.jsonl.
        citations = int(self.numbers["citation"].sum())
        return digest_of(digest_unordered(self.numbers["digest"]), citations, self.rejected)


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
