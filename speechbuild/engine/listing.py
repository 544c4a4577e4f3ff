"""Turns the sources' rows into the first rows of a build, accounting for each one.

A million rows are held as encoded bytes, beside a table with a few numbers for each.
"""

import os
import struct
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from speechbuild.cache.records import Refusal
from speechbuild.dataset.format import is_training_split, sample_key
from speechbuild.digests import canonical_json, digest_of, digest_unordered, number_of
from speechbuild.engine.drops import DroppedLine, refuse_faulty_sources
from speechbuild.engine.recordings import Hasher, Place
from speechbuild.engine.rows import HELD_OUT_COPY, Row, Span
from speechbuild.engine.sample_digests import LISTED, span_number
from speechbuild.engine.scalars import printable, tidy_columns
from speechbuild.engine.splits import split_of
from speechbuild.engine.survey import Found, Survey, Unusable
from speechbuild.recipe.model import Recipe, SourceEntry
from speechbuild.redaction import redact_urls

#: A hash of each part of a row, by which `speechbuild plan` tells what has changed.
TRAITS = np.dtype(
    [(name, "<u8") for name in ("key", "recording", "span", "text", "columns", "split")]
)
_NUMBERS = np.dtype([("traits", TRAITS), ("digest", "<u8", 2), ("citation", "<u8")])
_pack_numbers = struct.Struct("<6Q16sQ").pack


class Listed(Struct, frozen=True, array_like=True, gc=False):
    row: Row
    place: Place
    origin: str
    stated_duration: float | None
    #: By digest.
    sidecar_paths: dict[str, str]


_decode = msgspec.json.Decoder(Listed).decode


@dataclass
class Listing:
    entries: list[bytes] = field(default_factory=list)
    #: In the order of the entries.
    numbers: NDArray[np.void] = field(default_factory=lambda: np.empty(0, _NUMBERS))
    rejected: list[DroppedLine] = field(default_factory=list)
    #: By source: all its rows, and those among the rejected that are unreadable.
    totals: Counter[str] = field(default_factory=Counter)
    faulty: Counter[str] = field(default_factory=Counter)
    #: The keys of the rejected rows that their publisher holds out.
    withheld: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, number: int) -> Listed:
        return _decode(self.entries[number])

    @property
    def traits(self) -> NDArray[np.void]:
        return self.numbers["traits"]

    def row_digests(self) -> NDArray[np.void]:
        """Return each row's key and the digest of its audio, those that were withheld included."""
        digests = np.zeros(len(self) + len(self.withheld), LISTED)
        digests["row"] = np.append(self.traits["key"], np.array(self.withheld, np.uint64))
        digests["row_audio"][: len(self)] = self.traits["recording"] ^ self.traits["span"]
        return digests[np.argsort(digests["row"])]

    def digest(self) -> str:
        # Origins and stated durations count only for dropped.jsonl and flagged.jsonl.
        citations = int(self.numbers["citation"].sum())
        return digest_of(digest_unordered(self.numbers["digest"]), citations, self.rejected)


def list_rows(
    recipe: Recipe,
    sources: Iterable[tuple[Survey, Hasher]],
    report: Callable[[int], None],
) -> Listing:
    """`report` is told how many rows are done, while audio is being read."""
    lister = _Lister(recipe)
    done = 0
    for survey, hasher in sources:
        for batch in survey.drain():
            lister.add(survey, batch, hasher)
            done += len(batch)
            if hasher.hashed:
                report(done)
    listing = lister.finish()
    refuse_faulty_sources(listing.totals, listing.faulty, recipe.max_faulty, listing.rejected)
    return listing


class _Lister:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._listing = Listing()
        self._numbers = bytearray()
        self._relative = cache(lambda file: printable(self._shown(file)))

    def add(self, survey: Survey, batch: list[Found | Unusable], hasher: Hasher) -> None:
        source = survey.source
        self._listing.totals[source.label] += len(batch)
        usable = []
        for item in batch:
            if refusal := self._refusal(item):
                self._reject(source.label, item.id, self._cite(item), refusal)
            elif isinstance(item, Found):
                usable.append(item)
        for found, digest in zip(usable, hasher.digests(usable), strict=True):
            if isinstance(digest, str):
                self._append(source, found, digest, hasher)
            else:
                self._reject(source.label, found.id, self._cite(found), digest)
                # No stamp would show that the cause is gone.
                survey.unsettle()

    def finish(self) -> Listing:
        listing = self._listing
        listing.numbers = np.frombuffer(self._numbers, _NUMBERS)
        if losers := self._duplicates():
            listing.entries = [each for at, each in enumerate(listing.entries) if at not in losers]
            listing.numbers = np.delete(listing.numbers, list(losers))
        return listing

    def _refusal(self, item: Found | Unusable) -> Refusal | None:
        if isinstance(item, Unusable):
            return Refusal("bad_row", item.detail, True)
        try:
            tidy_columns(item.fields)
        except TypeError as error:
            return Refusal("bad_row", str(error), True)
        if item.stamp is None and item.digest is None:
            return Refusal("missing_audio", f"no such file: {self._shown(item.path or '.')}", True)
        return None

    def _append(self, source: SourceEntry, found: Found, recording: str, hasher: Hasher) -> None:
        key, columns = sample_key(source.label, found.id), found.fields
        split = source.split or split_of(
            self._recipe.splits, key, columns.get("speaker"), recording
        )
        if found.held_out_in and is_training_split(split) and self._recipe.splits.leaks == "drop":
            refusal = Refusal(HELD_OUT_COPY, f"its publisher has it in {found.held_out_in}", False)
            self._reject(source.label, found.id, self._cite(found), refusal)
            self._listing.withheld.append(number_of(key))
            return
        span = Span(recording, found.offset, found.duration, found.channel)
        sidecars, paths = {}, {}
        for label, sidecar in (found.sidecars or {}).items():
            content = hasher.sidecar_digest(sidecar)
            sidecars[label] = sidecar.name, content
            if content and sidecar.path:
                paths[content] = sidecar.path
        row = Row(found.id, source.label, split, key, span, columns, {}, None, sidecars or None)
        place, origin = (
            Place(source.label, found.path, found.member, found.stamp),
            self._cite(found),
        )
        self._listing.entries.append(
            canonical_json(Listed(row, place, origin, found.stated_duration, paths))
        )
        digest = xxh3_128_digest(canonical_json(row))
        texts = {name: value for name, value in columns.items() if name.endswith("text")}
        others = {name: value for name, value in columns.items() if name not in texts}
        self._numbers += _pack_numbers(
            number_of(key),
            number_of(recording),
            span_number(span),
            _hash(texts),
            _hash([others, sidecars] if sidecars else others),
            _hash(split),
            digest,
            xxh3_64_intdigest(digest + f"{origin} {found.stated_duration}".encode()),
        )

    def _duplicates(self) -> set[int]:
        """Reject all but one row of each id. By digest, so that the same one wins in any order."""
        listing = self._listing
        keys, counts = np.unique(listing.traits["key"], return_counts=True)
        repeated = np.flatnonzero(np.isin(listing.traits["key"], keys[counts > 1])).tolist()
        winners: dict[str, str] = {}
        losers = set()
        for at in sorted(repeated, key=lambda at: _precedence(listing[at].row)):
            each = listing[at]
            if each.row.root in winners:
                refusal = Refusal(
                    "duplicate_id", f"the row at {winners[each.row.root]} is kept", False
                )
                self._reject(each.row.source, each.row.id, each.origin, refusal)
                losers.add(at)
            else:
                winners[each.row.root] = each.origin
        return losers

    def _shown(self, place: str) -> str:
        return place if "://" in place else os.path.relpath(place, self._recipe.folder)

    def _cite(self, item: Found | Unusable) -> str:
        file = self._relative(item.file)
        return file if item.line is None else f"{file}:{item.line}"

    def _reject(self, source: str, name: str | None, origin: str, refusal: Refusal) -> None:
        detail = redact_urls(printable(refusal.detail))
        line = DroppedLine(name, source, origin, "source", refusal.reason, detail)
        self._listing.rejected.append(line)
        self._listing.faulty[source] += refusal.faulty


def _precedence(row: Row) -> tuple[bytes, bytes]:
    """Sidecars only break ties: a step that is added to the recipe must not change the winner."""
    own = row.id, row.source, row.split, row.root, row.span, row.scalars, row.blobs, row.decoded
    return xxh3_128_digest(canonical_json(own)), canonical_json(row.sidecars)


def _hash(value: Any) -> int:
    return xxh3_64_intdigest(canonical_json(value))
