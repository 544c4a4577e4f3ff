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


def number_of(digest: str) -> int:
    """Return the first 64 bits of a digest."""
    return int(digest[:16], 16)


def hash_point(salt: str, text: str) -> int:
    """Return a point in [0, 2**64): evenly spread over texts, and independent between salts."""
    return xxhash.xxh3_64_intdigest(f"{salt}\0{text}".encode())


def sorted_together(parts: Iterable[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """Return the numbers of all these arrays in order, and never hold them twice."""
    joined = bytearray()
    for part in parts:
        joined += part.tobytes()
    numbers = np.frombuffer(joined, np.uint64)
    numbers.sort()
    return numbers


def repeated_values(parts: Iterable[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """Return the numbers that occur more than once in these arrays together."""
    numbers = sorted_together(parts)
    return np.unique(numbers[1:][numbers[1:] == numbers[:-1]])
