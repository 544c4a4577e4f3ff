"""Pack files: the results of one step for many utterances.

A pack holds the blobs end to end, a section of keys, a section of results in the same order, one
with the seconds of work that they took, and last the offset of the keys. A blob is checked against
its digest whenever it is read.
"""

import os
import struct
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from speechbuild.cache.files import atomic_write, open_cached, read_section, write_section
from speechbuild.cache.records import Blob, Result
from speechbuild.digests import canonical_json, digest_bytes
from speechbuild.errors import CacheDamage

_TRAILER = struct.Struct("<Q")
_SECONDS = struct.Struct("<d")
#: Bounds the work that a crash, or one damaged pack, can lose.
SECONDS_PER_PACK = 30


class Hit(NamedTuple):
    result: Result
    #: The run that computed it.
    run: str


class Contents(NamedTuple):
    results: dict[str, Result]
    #: The work that the results took.
    seconds: float


class Packs:
    """Every pack in a cache. A namespace is the folder of one plugin with one fingerprint."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(
        self, namespace: str, keys: Collection[str], on_damage: Callable[[Path], None] | None = None
    ) -> dict[str, Hit]:
        """Look keys up in every pack of a namespace, whichever partition wrote the pack."""
        if not keys:
            return {}
        prefixes = np.sort(key_prefixes(keys))
        hits: dict[str, Hit] = {}
        for path in self._packs_in(namespace):
            try:
                with open_cached(path) as file:
                    held = _read_keys(file)
                    candidates = held.view("<u8")[::2]
                    nearest = np.searchsorted(prefixes, candidates).clip(max=len(prefixes) - 1)
                    numbers = np.flatnonzero(prefixes[nearest] == candidates)
                    if not len(numbers):
                        continue
                    results = msgspec.json.decode(read_section(file), type=list[msgspec.Raw])
                    _read_seconds(file)
            except CacheDamage:
                if on_damage:
                    on_damage(path)
                continue
            for number in numbers:
                key = held[number].tobytes().hex()
                if key in keys:
                    result = msgspec.json.decode(results[number], type=Result)
                    hits[key] = Hit(result, path.name.partition("-")[0])
        return hits

    def read(self, blob: Blob) -> bytes:
        """Return a blob's bytes, or raise CacheDamage."""
        # Path and file objects would cost more than the reading.
        try:
            descriptor = os.open(f"{self.root}/{blob.pack}", os.O_RDONLY)
        except FileNotFoundError:
            raise CacheDamage(self.root / blob.pack) from None
        try:
            data = os.pread(descriptor, blob.size, blob.offset)
        finally:
            os.close(descriptor)
        if digest_bytes(data) != blob.digest:
            raise CacheDamage(self.root / blob.pack)
        return data

    def exists(self, pack: str) -> bool:
        return os.path.exists(f"{self.root}/{pack}")

    def scrub(self, namespace: str) -> None:
        """Read every byte of a namespace, and remove the packs that are damaged."""
        for path in self._packs_in(namespace):
            try:
                for result in read_pack(path).results.values():
                    for blob in result.blobs():
                        self.read(blob)
            except CacheDamage:
                path.unlink(missing_ok=True)

    def _packs_in(self, namespace: str) -> Iterator[Path]:
        return (self.root / namespace).glob("*.pack")


def key_prefixes(keys: Collection[str]) -> NDArray[np.uint64]:
    """Return the first half of each key, which is enough to tell whether a pack is needed."""
    return np.frombuffer(bytes.fromhex("".join(keys)), dtype="<u8")[::2]


def read_pack(pack: Path) -> Contents:
    """Return all the results in a pack, or raise CacheDamage."""
    with open_cached(pack) as file:
        keys = [key.tobytes().hex() for key in _read_keys(file)]
        results = msgspec.json.decode(read_section(file), type=list[Result])
        return Contents(dict(zip(keys, results, strict=True)), _read_seconds(file))


def _read_seconds(file: IO[bytes]) -> float:
    return float(*_SECONDS.unpack(read_section(file)))


def _read_keys(file: IO[bytes]) -> "np.ndarray[tuple[int], np.dtype[np.void]]":
    end = file.seek(0, os.SEEK_END) - _TRAILER.size
    if end >= 0:
        file.seek(end)
        (start,) = _TRAILER.unpack(file.read())
        if start < end:
            file.seek(start)
            return np.frombuffer(read_section(file), dtype="V16")
    raise CacheDamage(Path(file.name))


class PackWriter:
    """Adds results to a namespace. Leaving the `with` block keeps them, even on an error."""

    def __init__(
        self, packs: Packs, namespace: str, run: str, seconds: float | None = None
    ) -> None:
        """For results that are copied, `seconds` is the work that they once took."""
        self._seconds = seconds
        self._began = time.monotonic()
        self._root = packs.root
        self._prefix = f"{namespace}/{run}"
        self._results: dict[str, Result] = {}
        self._stack = ExitStack()
        self._file: IO[bytes] | None = None

    def __enter__(self) -> "PackWriter":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A full disk must not hide the error that is already on its way.
        with suppress(OSError) if kind else nullcontext():
            self._close()

    def add_blob(
        self, data: bytes, dtype: str, shape: tuple[int, ...], sample_rate: int | None = None
    ) -> Blob:
        """Write a FLAC or .npy file into the open pack, and return where it lies."""
        file = self._open()
        offset = file.tell()
        file.write(data)
        return Blob(self._name, offset, len(data), digest_bytes(data), dtype, shape, sample_rate)

    def add(self, key: str, result: Result) -> None:
        """Record a result, once all its blobs have been added."""
        self.add_all({key: result})

    def add_all(self, results: dict[str, Result]) -> None:
        """Record results in the open pack, which has their blobs. Close it if it is due."""
        self._open()
        self._results |= results
        if time.monotonic() > self._deadline:
            self._close()

    def _open(self) -> IO[bytes]:
        if self._file is None:
            self._name = f"{self._prefix}-{uuid.uuid4().hex[:12]}.pack"
            self._deadline = time.monotonic() + SECONDS_PER_PACK
            self._file = self._stack.enter_context(atomic_write(self._root / self._name))
        return self._file

    def _close(self) -> None:
        file, results = self._file, self._results
        self._file, self._results = None, {}
        if file is not None:
            with self._stack:
                start = file.tell()
                write_section(file, bytes.fromhex("".join(results)))
                write_section(file, canonical_json(list(results.values())))
                write_section(file, _SECONDS.pack(self._seconds or time.monotonic() - self._began))
                file.write(_TRAILER.pack(start))
            self._began = time.monotonic()
