"""Files that appear whole or not at all, and that reveal damage when read."""

import os
import struct
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

import msgspec
import xxhash

from speechbuild.digests import canonical_json

T = TypeVar("T")

_SECTION_HEADER = struct.Struct("<Q16s")


class CacheDamage(Exception):
    """A cache file that the build counted on is missing or damaged."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged")
        self.path = path


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "wb") as file:
            yield file
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def open_cached(path: Path) -> Iterator[IO[bytes]]:
    try:
        with open(path, "rb") as file:
            yield file
    except FileNotFoundError:
        raise CacheDamage(path) from None


def write_section(file: IO[bytes], data: bytes) -> None:
    file.write(_SECTION_HEADER.pack(len(data), xxhash.xxh3_128_digest(data)))
    file.write(data)


def read_section(file: IO[bytes]) -> bytes:
    header = file.read(_SECTION_HEADER.size)
    if len(header) == _SECTION_HEADER.size:
        size, checksum = _SECTION_HEADER.unpack(header)
        if size <= os.fstat(file.fileno()).st_size:
            data = file.read(size)
            if xxhash.xxh3_128_digest(data) == checksum:
                return data
    raise CacheDamage(Path(file.name))


def save(path: Path, value: object) -> None:
    with atomic_write(path) as file:
        write_section(file, canonical_json(value))


def load(path: Path, shape: type[T]) -> T:
    """Read the first section of a file as JSON."""
    with open_cached(path) as file:
        return msgspec.json.decode(read_section(file), type=shape)


def load_if_sound(path: Path, shape: type[T]) -> T | None:
    try:
        return load(path, shape)
    except CacheDamage:
        return None


def discard_if_damaged(path: Path) -> None:
    try:
        with open_cached(path) as file:
            while file.tell() < os.fstat(file.fileno()).st_size:
                read_section(file)
    except CacheDamage:
        path.unlink(missing_ok=True)
