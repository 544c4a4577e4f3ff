"""The folders of a cache."""

from collections.abc import Iterator
from pathlib import Path

from speechbuild.cache.files import atomic_write
from speechbuild.cache.known_files import KnownFiles
from speechbuild.cache.packs import Packs
from speechbuild.digests import digest_of
from speechbuild.errors import BuildError

# Raise this when the core changes what a step receives, or how a result is stored.
CACHE_VERSION = 1


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.packs = Packs(root / "packs")

    def claim(self) -> None:
        """Create the cache, or check that this version can use it."""
        file = self.root / "format_version"
        text = file.read_bytes().strip() if file.exists() else b""
        if not text.isdigit():
            with atomic_write(file) as stream:
                stream.write(b"%d\n" % CACHE_VERSION)
        elif int(text) > CACHE_VERSION:
            raise BuildError(
                f"the cache {self.root} has format version {int(text)}, and this speechbuild "
                f"knows up to {CACHE_VERSION}. Upgrade speechbuild, or choose another cache."
            )

    def known_files(self, *scope: object) -> KnownFiles:
        return KnownFiles(self.root / "files" / digest_of(*scope))

    def record(self, kind: str, identity: str) -> Path:
        """The file for what a task with this identity produced."""
        return self.root / kind / identity

    def records(self, kind: str) -> Iterator[Path]:
        return (self.root / kind).glob("[!.]*")
