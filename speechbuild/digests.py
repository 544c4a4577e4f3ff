"""128-bit content digests, as hexadecimal text."""

from collections.abc import Iterable
from typing import IO

import msgspec
import xxhash

canonical_json = msgspec.json.Encoder(order="sorted").encode


def digest_bytes(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def digest_of(*values: object) -> str:
    """The digest of JSON-like values. The order of a mapping's keys does not count."""
    return digest_bytes(canonical_json(values))


def digest_stream(stream: IO[bytes]) -> str:
    hasher = xxhash.xxh3_128()
    while block := stream.read(1 << 20):
        hasher.update(block)
    return hasher.hexdigest()


def digest_unordered(digests: Iterable[str]) -> str:
    """Combine digests in any order and any grouping, with the same result."""
    return f"{sum(int(digest, 16) for digest in digests) % (1 << 128):032x}"


def position_of(salt: str, text: str) -> int:
    """A point in [0, 2**64), evenly spread, and independent between salts."""
    return xxhash.xxh3_64_intdigest(f"{salt}\0{text}".encode())
