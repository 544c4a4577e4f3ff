"""The output folder: who may write to it, what is in it, and how it is replaced."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from speechbuild.cache.files import atomic_write
from speechbuild.cache.known_files import stamp_of
from speechbuild.cache.store import Cache
from speechbuild.dataset import format
from speechbuild.errors import BuildError, DatasetError, RecipeError

DOCUMENTS = (format.INDEX, format.DROPPED, format.VALIDATION, format.DESCRIPTION)


def sha256_of(path: Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Published:
    """The checksums of the files that are in an output folder now. Use in a `with` block."""

    def __init__(self, folder: Path, cache: Cache) -> None:
        self._folder = folder
        self._known = cache.known_files("output", str(folder))

    def __enter__(self) -> "Published":
        return self

    def __exit__(self, *_: object) -> None:
        self._known.__exit__()

    def sha256(self, name: str) -> str | None:
        try:
            return self._known.digest(self._folder / name, sha256_of)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def replace(self, staging: Path, checksums: dict[str, str]) -> list[str]:
        """Make the folder hold these files, and return the names of those that changed."""
        folder = self._folder
        changed = [name for name, checksum in checksums.items() if self.sha256(name) != checksum]
        for name in changed:
            if (staging / name).is_symlink():
                raise BuildError(f"{folder / name} changed during the build. Build again.")
            _sync(staging / name)
        stale = _owned_files(folder) - checksums.keys()
        _write_names(folder / format.JOURNAL, {*stale, *checksums})
        _sync(folder / format.WORK)
        (folder / format.SHARDS).mkdir(exist_ok=True)
        for name in stale:
            (folder / name).unlink(missing_ok=True)
        for name in sorted(changed, key=lambda name: name == format.DESCRIPTION):
            path = (staging / name).replace(folder / name)
            self._known.learn(str(path), stamp_of(path.stat()), checksums[name], written_here=True)
        _sync(folder / format.SHARDS)
        _sync(folder)
        _write_names(folder / format.OWNED, set(checksums))
        (folder / format.JOURNAL).unlink()
        return changed


def refuse_foreign_output(folder: Path) -> None:
    """A build must not overwrite what it did not write."""
    if folder.exists() and not folder.is_dir():
        raise RecipeError(f"the output {folder} is a file. Choose a folder.")
    try:
        format.read_description(folder)
    except format.NewerFormatError:
        raise
    except DatasetError:
        taken = [name for name in (*DOCUMENTS, format.SHARDS) if (folder / name).exists()]
        if taken and not (folder / format.WORK).exists():
            raise RecipeError(
                f"the output {folder} holds {taken[0]}, which speechbuild did not write. "
                "Move it, or choose another output."
            ) from None


@contextmanager
def lock_output(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """The lock ends with its process, however that ends."""
    (folder / format.WORK).mkdir(parents=True, exist_ok=True)
    with open(folder / format.WORK / "lock", "a+b") as file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BuildError(f"another build is writing to {folder}") from None
        yield


def _owned_files(folder: Path) -> set[str]:
    """Each list may be lost or damaged; none may name anything but a shard."""
    names = []
    for listing in (format.OWNED, format.JOURNAL):
        with suppress(FileNotFoundError, ValueError, TypeError):
            names += json.loads((folder / listing).read_bytes())
    with suppress(DatasetError, LookupError, TypeError):
        shards = format.read_description(folder)["shards"]
        names += [f"{format.SHARDS}/{shard['name']}" for shard in shards]
    return {
        name
        for name in map(str, names)
        if os.path.dirname(name) == format.SHARDS and (folder / name).is_file()
    }


def _write_names(path: Path, names: set[str]) -> None:
    with atomic_write(path) as file:
        file.write(format.encode_document(sorted(names)))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
