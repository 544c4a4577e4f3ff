"""The cache's copies of the batches that the hash stage has made."""

import importlib.metadata
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from speechbuild import versions
from speechbuild.cache import files
from speechbuild.cache.store import Cache
from speechbuild.digests import digest_of
from speechbuild.drops import DropRecord
from speechbuild.errors import CacheDamage
from speechbuild.recipe.model import Recipe
from speechbuild.sources.source_scan import SourceScan


@dataclass
class HashedBatch:
    """What became of a batch of scanned rows."""

    #: Of the scanned rows.
    count: int
    rejected: list[DropRecord] = field(default_factory=list)
    #: The keys of the rejected rows that their publisher holds out.
    withheld: list[int] = field(default_factory=list)
    #: The other rows, as `RowTable.add_batch` takes them.
    lines: bytes = b""
    numbers: bytes = b""
    #: Whether it is new, and may stand for the same scanned rows in later builds.
    is_worth_keeping: bool = False


def batch_files(recipe: Recipe, cache: Cache, source: SourceScan) -> list[Path]:
    """Return the file that the cache would have for each of a source's batches."""
    release = importlib.metadata.version("speechbuild"), versions.STEPS, versions.DATASET
    entry, folder, splits = source.entry, bytes(recipe.folder), recipe.splits.model_dump()
    settings = digest_of(release, source.digest_scope, entry.label, entry.split, folder, splits)
    return [cache.files / digest_of(settings, batch) for batch in source.batch_digests]


def load_batch(file: Path) -> HashedBatch | None:
    """Return the batch in a file, or None if the file is missing or damaged."""
    try:
        with files.open_cached(file) as stream:
            head, lines, numbers = (files.read_section(stream) for _ in range(3))
        described = files.decode(file, head, tuple[int, list[DropRecord], list[int]])
    except CacheDamage:
        return None
    return HashedBatch(*described, lines, numbers)


def save_batch(file: Path, batch: HashedBatch) -> None:
    # This only spares work, so a full disk need not fail the build here.
    with suppress(OSError):
        files.save(file, (batch.count, batch.rejected, batch.withheld), batch.lines, batch.numbers)
