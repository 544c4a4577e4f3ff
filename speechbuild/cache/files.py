"""Files that appear whole or not at all, and that reveal damage when read."""

import errno
import io
import os
import shutil
import struct
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import xxhash

from speechbuild.digests import canonical_json
from speechbuild.errors import CacheDamage

T = TypeVar("T")

#: The length and the checksum that stand before each section.
SECTION_HEADER = struct.Struct("<Q16s")
_TRAILER = struct.Struct("<Q")
_BUFFER_BYTES = 1 << 18


class _NamedInErrors(io.FileIO):
    """Puts its folder in the error of a failed write, so that a full disk can be named."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = os.path.dirname(self.name)
            raise


def open_to_write(path: Path, mode: str = "w") -> IO[bytes]:
    """Open a file whose write errors name its folder."""
    return io.BufferedWriter(_NamedInErrors(os.fspath(path), mode), _BUFFER_BYTES)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name, whose file takes the place of `path` when the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that appears at `path` only when the block succeeds."""
    with replacing(path) as temporary, open_to_write(temporary) as file:
        yield file


def create_folder(path: Path, fill: Callable[[Path], None]) -> bool:
    """Create a filled folder in one rename, and return False if another process was first.

    `fill` must put something in the folder, since a rename would replace an empty one.
    """
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    temporary.mkdir(parents=True)
    try:
        fill(temporary)
        temporary.rename(path)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
    return True


def refresh(folder: Path) -> None:
    """Open a folder, so that NFS forgets which files were missing from it."""
    with suppress(FileNotFoundError):
        os.close(os.open(folder, os.O_RDONLY))


@contextmanager
def open_cached(path: Path) -> Iterator[IO[bytes]]:
    """Open a file of the cache, and raise CacheDamage if it is missing."""
    try:
        with open(path, "rb") as file:
            yield file
    except FileNotFoundError:
        raise CacheDamage(path) from None


def write_section(file: IO[bytes], data: bytes | bytearray) -> None:
    """Write data after its length and checksum."""
    file.write(SECTION_HEADER.pack(len(data), xxhash.xxh3_128_digest(data)))
    file.write(data)


def read_section(file: IO[bytes]) -> bytes:
    """Return the next section, or raise CacheDamage."""
    size, checksum = _read_header(file)
    data = file.read(size)
    if xxhash.xxh3_128_digest(data) != checksum:
        raise CacheDamage(Path(file.name))
    return data


def read_sections(path: Path, first: int = 0) -> Iterator[bytes]:
    """Yield a file's sections from one of them on, or raise CacheDamage."""
    with open_cached(path) as file:
        _skip_sections(file, first)
        while file.tell() < os.fstat(file.fileno()).st_size:
            yield read_section(file)


def write_last_sections(file: IO[bytes], *sections: bytes) -> None:
    """End a file with some sections, and then the offset of the first of them."""
    start = file.tell()
    for section in sections:
        write_section(file, section)
    file.write(_TRAILER.pack(start))


def seek_last_sections(file: IO[bytes]) -> None:
    """Go to the sections that `write_last_sections` wrote, or raise CacheDamage."""
    end = file.seek(0, os.SEEK_END) - _TRAILER.size
    if end >= 0:
        file.seek(end)
        (start,) = _TRAILER.unpack(file.read())
        if start < end:
            file.seek(start)
            return
    raise CacheDamage(Path(file.name))


def save(path: Path, *sections: object, private: bool = False) -> None:
    """Write a file of sections: bytes as they are, and any other value as JSON.

    A `private` file can be read by its owner alone, since it may hold credentials.
    """
    with atomic_write(path) as file:
        if private:
            os.fchmod(file.fileno(), 0o600)
        for each in sections:
            write_section(
                file, each if isinstance(each, bytes | bytearray) else canonical_json(each)
            )


def load_bytes(path: Path, section: int = 0) -> bytes:
    """Return a section of a file, or raise CacheDamage. No other section is checked."""
    with open_cached(path) as file:
        _skip_sections(file, section)
        return read_section(file)


def checksum_of(path: Path, section: int) -> str:
    """Return the checksum that a section claims, without reading the section."""
    with open_cached(path) as file:
        _skip_sections(file, section)
        return _read_header(file)[1].hex()


def has_sections(path: Path, count: int) -> bool:
    """Return whether a file is long enough for this many sections, without reading them."""
    try:
        with open_cached(path) as file:
            _skip_sections(file, count)
            return file.tell() <= os.fstat(file.fileno()).st_size
    except CacheDamage:
        return False


def _skip_sections(file: IO[bytes], count: int) -> None:
    for _ in range(count):
        file.seek(_read_header(file)[0], os.SEEK_CUR)


def _read_header(file: IO[bytes]) -> tuple[int, bytes]:
    header = file.read(SECTION_HEADER.size)
    if len(header) == SECTION_HEADER.size:
        size, checksum = SECTION_HEADER.unpack(header)
        if size <= os.fstat(file.fileno()).st_size:
            return size, checksum
    raise CacheDamage(Path(file.name))


def load(path: Path, shape: type[T], section: int = 0) -> T:
    """Return a section of a file decoded as `shape`, or raise CacheDamage."""
    return decode(path, load_bytes(path, section), shape)


def decode(path: Path, section: bytes, shape: type[T]) -> T:
    """Return the content of a file's section decoded as `shape`, or raise CacheDamage."""
    try:
        return msgspec.json.decode(section, type=shape)
    except msgspec.DecodeError:
        raise CacheDamage(path) from None


def load_if_sound(path: Path, shape: type[T], section: int = 0) -> T | None:
    """Return what `load` does, or None if the file is missing or damaged."""
    try:
        return load(path, shape, section)
    except CacheDamage:
        return None


def discard_if_damaged(path: Path) -> None:
    """Remove a file unless every section of it is sound."""
    try:
        for _ in read_sections(path):
            pass
    except CacheDamage:
        path.unlink(missing_ok=True)
