"""A run's attempts. Damage to the cache ends one, and the next redoes what is missing."""

from pathlib import Path

from speechbuild.cache import files
from speechbuild.cache.store import Cache
from speechbuild.errors import BuildError, CacheDamage
from speechbuild.job.paths import RunPaths
from speechbuild.job.warnings import save_warning

_MAX_ATTEMPTS = 5


class Attempts:
    def __init__(self, paths: RunPaths, cache: Cache, namespaces: list[str]) -> None:
        self._paths = paths
        self._cache = cache
        self._namespaces = namespaces

    def current(self) -> int:
        """Return the number of the first attempt that is not invalid."""
        return next(number for number in range(_MAX_ATTEMPTS + 1) if not self.is_invalid(number))

    def is_invalid(self, attempt: int) -> bool:
        return self._paths.attempt(attempt).invalid.exists()

    def invalidate(self, attempt: int, damage: CacheDamage | None = None) -> None:
        """End an attempt, and remove any damaged file. Raise BuildError if another cannot help."""
        if damage and damage.path.is_relative_to(self._paths.folder):
            raise BuildError(f"{damage}. Was the output folder changed during the build?")
        if attempt + 1 >= _MAX_ATTEMPTS:
            raise BuildError(
                f"files in the cache {self._cache.root} keep going bad or missing. Check its disk."
            )
        self._paths.attempt(attempt).invalid.touch()
        if damage:
            self.discard(damage.path)
        # A second find suggests more, and there are too few attempts to meet them one by one.
        if attempt == 1:
            self._scrub()

    def discard(self, damaged: Path) -> None:
        """Remove a damaged file of the cache, with a warning."""
        damaged.unlink(missing_ok=True)
        save_warning(
            self._paths,
            f"damaged files in the cache {self._cache.root} were removed, and their work redone",
        )

    def _scrub(self) -> None:
        for namespace in self._namespaces:
            self._cache.packs.scrub(namespace)
            for kind in ("manifest", "table", "index"):
                for record in (self._cache.packs.root / namespace).glob(f"*.{kind}"):
                    files.discard_if_damaged(record)
