"""Remembers the digests of files, so that only those that were touched are read again."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import xxhash

from speechbuild.cache.digest_archive import DigestArchive, Entries
from speechbuild.cache.files import load_if_sound, save
from speechbuild.digests import digest_of

#: Size, mtime, ctime and inode. No program can set ctime back, so a disguised edit still shows.
#: The inode tells apart two files that were written in one tick, and swapped by a link or a folder.
Stamp = tuple[int, int, int, int]

# A file this young could change again within one tick of its file system's clock.
_SETTLING_NS = 2_000_000_000
# Hashing a large corpus takes hours, which a kill must not lose.
_SECONDS_BETWEEN_SAVES = 30
# New digests go to the archive when there are this many, or at the end if there are far fewer.
_MOST_HELD, _MOST_LEFT = 500_000, 20_000


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def settled_before() -> int:
    """Return the ctime below which a stamp that is taken from now on can be trusted."""
    return time.time_ns() - _SETTLING_NS


def archive_beside(store: Path) -> Path:
    """Return the file that holds the older digests of a large digest cache."""
    return store.with_name(digest_of(store.name))


class DigestCache:
    """The digests of files, by name and stamp. Leaving a `with` block saves them.

    The newest are in a small file that is read and written whole. The rest are in an archive.
    """

    def __init__(self, store: Path, *, read_only: bool = False) -> None:
        self._store = store
        self._read_only = read_only
        # Names and stamps are hashed, since there can be millions.
        self._digests = load_if_sound(store, Entries) or {}
        self._archive = DigestArchive(archive_beside(store))
        self._changed = False
        self._settled = settled_before()
        self._saved = time.monotonic()

    def __enter__(self) -> "DigestCache":
        return self

    def __exit__(self, kind: type[BaseException] | None = None, *_: object) -> None:
        # Ctrl-C should not wait for the archive.
        self.save(most_left=_MOST_HELD if kind else _MOST_LEFT)
        self._archive.close()

    def trusts(self, stamp: Stamp) -> bool:
        """Return whether a file with this stamp is too old to change without getting another."""
        return stamp[2] < self._settled

    def recall(self, name: str, stamp: Stamp) -> str | None:
        """Return a file's digest, if it was learned with this stamp."""
        slot, seal = _slot_and_seal(name, stamp)
        known = self._digests.get(slot) or self._archive.get(slot)
        return known.removeprefix(seal) if known.startswith(seal) else None

    def learn(self, name: str, stamp: Stamp, digest: str, *, written_here: bool = False) -> None:
        """Remember a digest, unless the file is too new for its stamp to be trusted."""
        if written_here or self.trusts(stamp):
            slot, seal = _slot_and_seal(name, stamp)
            self._add({slot: seal + digest})

    def absorb(self, other: "DigestCache") -> None:
        """Add all the digests of another cache."""
        for entries in (*other._archive.blocks(), other._digests):
            self._add(entries)

    def digest(self, path: Path, compute: Callable[[Path], str], aspect: str = "") -> str:
        """Return what `compute` makes of a file. Each `aspect` of the file is kept apart."""
        name, stamp = f"{aspect}{path}", stamp_of(path.stat())
        digest = self.recall(name, stamp)
        if digest is None:
            digest = compute(path)
            self.learn(name, stamp, digest)
        return digest

    def save(self, most_left: int | None = None) -> None:
        """Write what was learned, and move it to the archive if that leaves too many."""
        if self._changed and not self._read_only:
            # This only spares work, so a full disk need not fail a build that is otherwise done.
            with suppress(OSError):
                if len(self._digests) >= (most_left or _MOST_HELD):
                    self._archive.add(self._digests)
                    self._digests = {}
                save(self._store, msgspec.json.encode(self._digests))
        self._changed, self._saved = False, time.monotonic()

    def _add(self, entries: Entries) -> None:
        before = len(self._digests)
        self._digests |= entries
        self._changed = True
        is_due = time.monotonic() - self._saved > _SECONDS_BETWEEN_SAVES
        if is_due or before < _MOST_HELD <= len(self._digests):
            self.save()


def _slot_and_seal(name: str, stamp: Stamp) -> tuple[int, str]:
    path = os.fsencode(name)
    return xxhash.xxh3_64_intdigest(path), xxhash.xxh3_64_hexdigest(b"%d %d %d %d " % stamp + path)
