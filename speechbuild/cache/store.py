"""The folders of a cache."""

import re
from collections.abc import Iterable
from pathlib import Path

from speechbuild.cache.digest_cache import DigestCache
from speechbuild.cache.packs import Packs
from speechbuild.digests import digest_of
from speechbuild.errors import BuildError

# Raise this when the files of a cache change so that an earlier speechbuild must not touch them.
CACHE_VERSION = 1

# The version is in a name, where a flipped bit cannot turn it into a newer one.
_MARKER = "format-version-"


def is_cache(folder: Path) -> bool:
    """Return whether a folder is a cache of this version or an earlier one."""
    return any((folder / f"{_MARKER}{version + 1}").exists() for version in range(CACHE_VERSION))


class Cache:
    """A cache folder: its packs, its build records and its digest caches."""

    def __init__(self, root: Path, *, read_only: bool = False) -> None:
        self.root = root
        self.read_only = read_only
        self.packs = Packs(root / "packs")
        self.builds = root / "builds"
        self.files = root / "files"

    def version(self) -> int | None:
        """Return the format version, or None for a folder that is no cache. Refuse a newer one."""
        names = (re.fullmatch(rf"{_MARKER}(\d+)", each.name) for each in self.root.glob("*"))
        version = max((int(name[1]) for name in names if name), default=None)
        if version is not None and version > CACHE_VERSION:
            raise BuildError(
                f"the cache {self.root} has format version {version}, and this speechbuild "
                f"knows up to {CACHE_VERSION}. Upgrade speechbuild, or choose another cache."
            )
        return version

    def claim(self) -> None:
        """Create the cache, or check that this version can use it."""
        if self.version() != CACHE_VERSION and not self.read_only:
            self.root.mkdir(parents=True, exist_ok=True)
            (self.root / f"{_MARKER}{CACHE_VERSION}").touch()

    def digest_cache(self, scope: str) -> DigestCache:
        """Load the digests of the files in a scope, such as one source's."""
        return DigestCache(self.digest_cache_file(scope), read_only=self.read_only)

    def digest_cache_file(self, scope: str) -> Path:
        return self.files / digest_of(scope.encode(errors="surrogateescape"))

    def record(self, namespace: str, identity: str, kind: str) -> Path:
        """Return the file for what the task with this identity produced."""
        return self.packs.root / namespace / f"{identity}.{kind}"

    def folders_of(self, namespaces: Iterable[str]) -> list[Path]:
        return [self.packs.root / namespace for namespace in namespaces]
