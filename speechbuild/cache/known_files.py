"""Remembers the digests of files, so that only those that were touched are read again."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from speechbuild.cache.files import load_if_sound, save

#: Size, mtime and ctime. No program can set ctime back, so a disguised edit still shows.
Stamp = tuple[int, int, int]

# A file this young could change again within one tick of its file system's clock.
_SETTLING_NS = 2_000_000_000


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class KnownFiles:
    """Use in a `with` block, which saves what was learned."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._known = load_if_sound(store, dict[str, tuple[Stamp, str]]) or {}
        self._changed = False
        self._settled = time.time_ns() - _SETTLING_NS

    def __enter__(self) -> "KnownFiles":
        return self

    def __exit__(self, *_: object) -> None:
        if self._changed:
            save(self._store, self._known)

    def recall(self, name: str, stamp: Stamp) -> str | None:
        known = self._known.get(name)
        return known[1] if known and known[0] == stamp else None

    def learn(self, name: str, stamp: Stamp, digest: str, *, written_here: bool = False) -> None:
        if written_here or stamp[2] < self._settled:
            self._known[name] = (stamp, digest)
            self._changed = True

    def digest(self, path: Path, compute: Callable[[Path], str]) -> str:
        stamp = stamp_of(path.stat())
        digest = self.recall(str(path), stamp)
        if digest is None:
            digest = compute(path)
            self.learn(str(path), stamp, digest)
        return digest
