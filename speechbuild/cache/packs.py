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

from speechbuild.cache import catalogues
from speechbuild.cache.files import (
    atomic_write,
    open_cached,
    read_section,
    seek_last_sections,
    write_last_sections,
)
from speechbuild.cache.records import Blob, Result
from speechbuild.digests import canonical_json, digest_bytes
from speechbuild.errors import CacheDamage

_SECONDS = struct.Struct("<d")
#: Bounds the work that a crash, or one damaged pack, can lose.
SECONDS_PER_PACK = 30
# Fewer are quick enough to open one by one.
_PACKS_WORTH_A_CATALOGUE = 32


class Hit(NamedTuple):
    result: Result
    #: The run that computed it.
    run: str


class Author(NamedTuple):
    """The run and the partition whose task writes a pack. The pack's name begins with both."""

    run: str
    partition: int

    @property
    def prefix(self) -> str:
        return f"{self.run}-{self.partition:04x}"


class Contents(NamedTuple):
    results: dict[str, Result]
    #: The work that the results took.
    seconds: float


class Packs:
    """Every pack in a cache. A namespace is the folder of one plugin with one fingerprint."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def find(
        self,
        namespace: str,
        keys: Collection[str],
        asker: Author | None = None,
        on_damage: Callable[[Path], None] = lambda _: None,
    ) -> dict[str, Hit]:
        """Look keys up in a namespace, whichever partition of an earlier run wrote their packs.

        The packs of the asker's run's other partitions are passed over. They are of other
        recordings, and there may be more of them than any task could open.
        """
        if not keys:
            return {}
        prefixes = np.sort(key_prefixes(keys))
        names, catalogue_files = self._list(namespace)
        names -= catalogues.ruled_out_by(catalogue_files, prefixes, on_damage)
        if asker:
            names = {n for n in names if n.startswith(asker.prefix) or not n.startswith(asker.run)}
        hits: dict[str, Hit] = {}
        for name in sorted(names):
            try:
                found = _find_in(self.root / namespace / name, prefixes)
            except CacheDamage as damage:
                on_damage(damage.path)
                continue
            for key, encoded in found:
                if key in keys:
                    result = msgspec.json.decode(encoded, type=Result)
                    hits[key] = Hit(result, name.partition("-")[0])
        return hits

    def catalogue(self, namespace: str) -> None:
        """Catalogue the packs of a namespace that no catalogue covers, if there are many."""
        names, catalogue_files = self._list(namespace)
        names -= catalogues.covered_by(catalogue_files)

        def with_keys() -> Iterator[tuple[str, NDArray[np.uint64]]]:
            for name in sorted(names):
                with suppress(CacheDamage), open_cached(self.root / namespace / name) as file:
                    yield name, _read_keys(file).view("<u8")[::2]

        if len(names) >= _PACKS_WORTH_A_CATALOGUE:
            catalogues.write_catalogues(self.root / namespace, with_keys())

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
        for name in self._list(namespace)[0]:
            path = self.root / namespace / name
            try:
                for result in read_pack(path).results.values():
                    for blob in result.blobs():
                        self.read(blob)
            except CacheDamage:
                path.unlink(missing_ok=True)

    def _list(self, namespace: str) -> tuple[set[str], list[Path]]:
        """Return the names of a namespace's packs, and its catalogues."""
        folder, names = self.root / namespace, []
        with suppress(FileNotFoundError):
            names = os.listdir(folder)
        packs = {name for name in names if name.endswith(".pack")}
        return packs, [folder / name for name in names if name.endswith(catalogues.SUFFIX)]


def key_prefixes(keys: Collection[str]) -> NDArray[np.uint64]:
    """Return the first half of each key, which is enough to tell whether a pack is needed."""
    return np.frombuffer(bytes.fromhex("".join(keys)), dtype="<u8")[::2]


def read_pack(pack: Path) -> Contents:
    """Return all the results in a pack, or raise CacheDamage."""
    with open_cached(pack) as file:
        keys = [key.tobytes().hex() for key in _read_keys(file)]
        results = msgspec.json.decode(read_section(file), type=list[Result])
        return Contents(dict(zip(keys, results, strict=True)), _read_seconds(file))


def _find_in(pack: Path, prefixes: NDArray[np.uint64]) -> list[tuple[str, msgspec.Raw]]:
    """Return the key and the encoded result of whatever in a pack has one of these prefixes."""
    with open_cached(pack) as file:
        keys = _read_keys(file)
        numbers = np.flatnonzero(catalogues.find_among(keys.view("<u8")[::2], prefixes)).tolist()
        if not numbers:
            return []
        results = msgspec.json.decode(read_section(file), type=list[msgspec.Raw])
        _read_seconds(file)
    return [(keys[number].tobytes().hex(), results[number]) for number in numbers]


def _read_seconds(file: IO[bytes]) -> float:
    return float(*_SECONDS.unpack(read_section(file)))


def _read_keys(file: IO[bytes]) -> "np.ndarray[tuple[int], np.dtype[np.void]]":
    seek_last_sections(file)
    return np.frombuffer(read_section(file), dtype="V16")


class PackWriter:
    """Adds results to a namespace. Leaving the `with` block keeps them, even on an error."""

    def __init__(
        self, packs: Packs, namespace: str, author: Author, seconds: float | None = None
    ) -> None:
        """For results that are copied, `seconds` is the work that they once took."""
        self._seconds = seconds
        self._began = time.monotonic()
        self._root = packs.root
        self._prefix = f"{namespace}/{author.prefix}"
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
            self._name = f"{self._prefix}{uuid.uuid4().hex[:12]}.pack"
            self._deadline = time.monotonic() + SECONDS_PER_PACK
            self._file = self._stack.enter_context(atomic_write(self._root / self._name))
        return self._file

    def _close(self) -> None:
        file, results = self._file, self._results
        self._file, self._results = None, {}
        if file is not None:
            with self._stack:
                keys, values = bytes.fromhex("".join(results)), canonical_json([*results.values()])
                seconds = _SECONDS.pack(self._seconds or time.monotonic() - self._began)
                write_last_sections(file, keys, values, seconds)
            self._began = time.monotonic()
