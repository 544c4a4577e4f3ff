"""The files that an output folder has already: their checksums, and the staged shards."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Self

from speechbuild.cache.digest_cache import stamp_of
from speechbuild.cache.store import Cache
from speechbuild.dataset import format


def output_scope(output: Path) -> str:
    """Return the name of the digest cache for an output's files."""
    return f"output {output}"


class OutputChecksums:
    """The checksums of the files that are in an output folder now. Use it in a `with` block."""

    def __init__(self, output: Path, cache: Cache) -> None:
        self._output = output
        self._digest_cache = cache.digest_cache(output_scope(output))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._digest_cache.__exit__()

    def sha256(self, name: str) -> str | None:
        """Return a file's checksum, or None if there is no such file."""
        try:
            return self._digest_cache.digest(self._output / name, format.sha256_of)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def learn(self, name: str, sha256: str) -> None:
        """Remember the checksum of a file that this process has just put in place."""
        path = self._output / name
        self._digest_cache.learn(str(path), stamp_of(path.stat()), sha256, written_here=True)


def clear_staged(output: Path, keep: Collection[str] = ()) -> None:
    """Remove the staged shards. With some to keep, those that are being written stay too."""
    for file in (output / format.STAGED).glob("[!.]*" if keep else "*"):
        if file.name not in keep:
            file.unlink(missing_ok=True)
    with suppress(OSError):
        (output / format.STAGED).rmdir()
