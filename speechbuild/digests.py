"""128-bit content digests, as hexadecimal text."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

canonical_json = msgspec.json.Encoder(order="sorted").encode


def digest_bytes(data: bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def digest_of(*values: object) -> str:
    """Return the digest of JSON-like values. The order of a mapping's keys does not count."""
    return digest_bytes(canonical_json(values))


def digest_stream(stream: IO[bytes]) -> str:
    return digest_blocks(blocks_of(stream))


def digest_file(path: Path) -> str:
    with open(path, "rb") as file:
        return digest_stream(file)


def blocks_of(stream: IO[bytes]) -> Iterable[bytes]:
    return iter(partial(stream.read, 1 << 20), b"")


def digest_blocks(blocks: Iterable[bytes]) -> str:
    hasher = xxhash.xxh3_128()
    for block in blocks:
        hasher.update(block)
    return hasher.hexdigest()


def digest_unordered(digests: NDArray[np.uint64]) -> str:
    """Combine digests, each a row of two numbers, with the same result in any order."""
    return bytes(digests.sum(axis=0, dtype=np.uint64).tobytes()).hex()


def number_of(digest: str) -> int:
    """Return the first 64 bits of a digest."""
    return int(digest[:16], 16)


def hash_point(salt: str, text: str) -> int:
    """Return a point in [0, 2**64): evenly spread over texts, and independent between salts."""
    return xxhash.xxh3_64_intdigest(f"{salt}\0{text}".encode())


def repeated_values(numbers: NDArray[np.uint64]) -> set[int]:
    """Return the numbers that occur more than once."""
    values, counts = np.unique(numbers, return_counts=True)
    return set(values[counts > 1].tolist())
