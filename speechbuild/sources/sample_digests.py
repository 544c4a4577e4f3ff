"""A few numbers for each sample, by which samples are compared: the rows of digests.npy."""

import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from speechbuild.cache.files import atomic_write
from speechbuild.cache.spill import sort_by_digest
from speechbuild.dataset.format import is_training_split, sample_key
from speechbuild.digests import canonical_json, number_of
from speechbuild.sources.rows import Row, Span

#: In each column, 0 stands for a digest that is not known.
COLUMNS = np.dtype(
    [
        ("key", "<u8"),
        # The key of the source's row that it comes from, and that row's audio file and span.
        ("row", "<u8"),
        ("row_audio", "<u8"),
        # All that ships.
        ("sample", "<u8"),
        # Its audio as decoded, after each of the next two changes, and as it ships.
        ("sounds", "<u8", 4),
        # Where it lies in its audio file. The channel is -1 for all of them.
        ("recording", "<u8"),
        ("start", "<f8"),
        ("end", "<f8"),
        ("channel", "<i4"),
        ("source", "<u8"),
        ("split", "<u8"),
        ("trains", "?"),
    ]
)
_pack = struct.Struct("<9Q2di2Q?").pack
#: The same two columns for each row that the sources list.
LISTED = np.dtype([("row", "<u8"), ("row_audio", "<u8")])

Digests = NDArray[np.void]

# Enough to notice a reshuffle from a copy of dataset.json alone.
_HELD_OUT_REMEMBERED = 256


def digests_of(rows: Iterable[Row]) -> Digests:
    """Return the digests of rows, but for the column `sample`, which the caller fills."""
    return np.frombuffer(bytearray().join(map(_packed, rows)), COLUMNS)


def save_sorted(path: Path, parts: Iterable[Digests], dtype: np.dtype[Any], count: int) -> None:
    """Write `count` records of digests as one .npy file, in the order of their first column."""
    header = {"descr": dtype.descr, "fortran_order": False, "shape": (count,)}
    with atomic_write(path) as file:
        np.lib.format.write_array_header_1_0(file, header)
        for stretch in sort_by_digest(parts, dtype, dtype.descr[0][0], count):
            file.write(stretch.data)


def load_digests(path: Path) -> Digests:
    digests: Digests = np.load(path, allow_pickle=False)
    return digests


def key_number(source: str, utterance_id: str) -> int:
    """Return the number that stands for a sample's key."""
    return number_of(sample_key(source, utterance_id))


@cache
def name_number(name: str) -> int:
    """Return the number that stands for a source or a split."""
    return xxh3_64_intdigest(name.encode())


def span_number(span: Span) -> int:
    """Return the digest of a span's place. With the recording's it makes `row_audio`."""
    return xxh3_64_intdigest(canonical_json((span.offset, span.duration, span.channel)))


def _packed(row: Row) -> bytes:
    span, uncut = row.span, row.uncut or row.span
    recording = number_of(span.digest)
    last = row.audio_digests[-1] if row.audio_digests else 0
    sounds: tuple[Any, ...] = (*row.audio_digests, last, last, last)[:3]
    return _pack(
        key_number(row.source, row.id),
        number_of(row.root_key),
        recording ^ span_number(uncut),
        0,
        *sounds,
        last,
        recording,
        span.offset,
        span.offset + (span.duration or row.decoded_seconds or 0),
        -1 if span.channel is None else span.channel,
        name_number(row.source),
        name_number(row.split),
        is_training_split(row.split),
    )


def remember_held_out(digests: Digests) -> list[str]:
    """Return the lowest digests of the rows that are held out and nowhere else, for `extends`."""
    rows, trains = digests["row_audio"], digests["trains"]
    lowest = np.setdiff1d(rows[~trains], rows[trains])[:_HELD_OUT_REMEMBERED]
    return [f"{digest:016x}" for digest in lowest.tolist()]
