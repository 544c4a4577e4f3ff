"""Hashes the recordings and sidecars that rows name, unless the digest cache has them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import Self

from speechbuild.api.source import Source
from speechbuild.api.step import Drop
from speechbuild.cache.digest_cache import DigestCache, Stamp
from speechbuild.digests import blocks_of, digest_blocks, digest_bytes, digest_of
from speechbuild.drops import DropRecord
from speechbuild.remote.files import entry_of, is_url
from speechbuild.sources.recordings import changed_error, read_sidecar
from speechbuild.sources.scanned_rows import ScannedRow, ScannedSidecar
from speechbuild.sources.stamps import remote_stamp

_THREADS = 8
# Handing a job to a thread costs more than hashing a short clip.
_FILES_PER_JOB = 16

#: A file's name in the digest cache, and its stamp.
_Version = tuple[str, Stamp]


class Hasher:
    """Hashes the files of one source. Use it in a `with` block."""

    def __init__(self, source: Source, digest_cache: DigestCache) -> None:
        self._source = source
        self._digest_cache = digest_cache
        self._threads = ThreadPoolExecutor(_THREADS)
        self._stopping = False
        #: How many recordings were read.
        self.hashed = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Ctrl-C should not wait for the end of a large file.
        self._stopping = True
        self._threads.shutdown(cancel_futures=True)

    def hash_recordings(self, rows: Sequence[ScannedRow]) -> list[str | DropRecord]:
        """Return the digest of each row's recording, or a drop if the source cannot open it."""
        digests: dict[_Version, str | DropRecord] = {}
        unknown: dict[_Version, ScannedRow] = {}
        for row in rows:
            if row.stamp:
                version = _name(row), row.stamp
                known = self._digest_cache.recall(*version)
                if known:
                    digests[version] = known
                else:
                    unknown.setdefault(version, row)
        for version, digest in zip(unknown, self._hash_all(list(unknown.values())), strict=True):
            digests[version] = digest
            if isinstance(digest, str):
                self._digest_cache.learn(*version, digest)
        self.hashed += len(unknown)
        # A row without a stamp has a digest that its source vouches for.
        return [
            digests[_name(row), row.stamp] if row.stamp else digest_of(row.digest) for row in rows
        ]

    def would_repeat(self, row: ScannedRow) -> bool:
        """Return whether a row's files will have the same digests while they have these stamps."""
        stamps = row.stamp, *(sidecar.stamp for sidecar in (row.sidecars or {}).values())
        return all(map(self._digest_cache.trusts, filter(None, stamps)))

    def hash_sidecar(self, sidecar: ScannedSidecar) -> str | None:
        """Return the digest of a sidecar's file, or None if it has none."""
        if not (sidecar.path and sidecar.stamp):
            return None
        version = _sidecar_name(sidecar), sidecar.stamp
        digest = self._digest_cache.recall(*version)
        if digest is None:
            digest = self._hash_file(sidecar.path)
            self._digest_cache.learn(*version, digest)
        return digest

    def _hash_all(self, rows: list[ScannedRow]) -> Iterator[str | DropRecord]:
        jobs = [rows[at : at + _FILES_PER_JOB] for at in range(0, len(rows), _FILES_PER_JOB)]
        for digests in self._threads.map(lambda job: list(map(self._hash_recording, job)), jobs):
            yield from digests

    def _hash_file(self, path: str) -> str:
        return digest_bytes(read_sidecar(path))

    def _hash_recording(self, row: ScannedRow) -> str | DropRecord:
        try:
            with self._source.open(row.as_recording()) as file:
                digest = digest_blocks(takewhile(lambda _: not self._stopping, blocks_of(file)))
        except FileNotFoundError:
            raise changed_error(row.path) from None
        except Drop as drop:
            return DropRecord(str(drop.reason), str(drop.detail), bool(drop.faulty))
        # Unlike a ctime, an ETag can come back, and would then bring this digest with it.
        if is_url(row.path) and remote_stamp(entry_of(row.path)) != row.stamp:
            raise changed_error(row.path)
        return digest


class NameHasher(Hasher):
    """Hashes names and reads no file, for a dry run that has no results to compare with."""

    def _hash_recording(self, row: ScannedRow) -> str:
        return digest_of(_name(row))

    def _hash_file(self, path: str) -> str:
        return digest_of(path)


def unhashed_files(row: ScannedRow, digest_cache: DigestCache) -> Iterator[tuple[ScannedRow, int]]:
    """Yield each of a row's files that is yet to be hashed, as a row of its own, with its size."""
    if row.stamp and digest_cache.recall(_name(row), row.stamp) is None:
        yield ScannedRow(path=row.path, member=row.member, stamp=row.stamp), row.stamp[0]
    for sidecar in (row.sidecars or {}).values():
        if sidecar.stamp and digest_cache.recall(_sidecar_name(sidecar), sidecar.stamp) is None:
            yield ScannedRow(sidecars={"": sidecar}), sidecar.stamp[0]


def _name(row: ScannedRow) -> str:
    return row.path if row.member is None else f"{row.path}\0{row.member}"


def _sidecar_name(sidecar: ScannedSidecar) -> str:
    """Return a name that no recording has, since a source may open the same path its own way."""
    return f"\0{sidecar.path}"
