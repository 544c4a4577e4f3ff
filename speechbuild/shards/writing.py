"""Stages shards, as links: to the published file where that is still right, else to a new one.

New files are named by their identity and outlive the run, so an interrupted build keeps them.
"""

import hashlib
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple

from msgspec import Struct

from speechbuild.api.writer import Member, Sample, Writer
from speechbuild.cache import files
from speechbuild.dataset.format import SHARDS, STAGED
from speechbuild.errors import BuildError, CacheDamage, describe, is_disk_full
from speechbuild.job.run import Run
from speechbuild.shards.assignment import Shard
from speechbuild.shards.layout import rows_in_shard
from speechbuild.shards.output_files import OutputChecksums
from speechbuild.shards.samples import sample_of
from speechbuild.sources.rows import Row

_HASHED_AT_ONCE = 1 << 22


class Written(Struct, frozen=True):
    sha256: str
    size: int


class Placed(NamedTuple):
    """A row, and where its members lie in its shard."""

    row: Row
    #: The name, offset and size of each member.
    members: list[tuple[str, int, int]]


def written_file(run: Run, shard: Shard) -> Path:
    """Return the file of the cache with the offset of every member, and then a `Written`."""
    return run.cache.record(run.job.writer.namespace, shard.identity, "shard")


def load_written(run: Run, shard: Shard) -> Written:
    return files.load(written_file(run, shard), Written, section=1)


def placed_rows(run: Run, attempt: int, shard: Shard) -> Iterator[Placed]:
    """Yield a written shard's rows, with the places of their members."""
    offsets = iter(array("Q", files.load_bytes(written_file(run, shard))))
    for row in rows_in_shard(run, attempt, shard):
        members = sample_of(row, run.job, run.cache.packs).members
        yield Placed(row, [(member.name, next(offsets), member.size) for member in members])


def stage_shards(
    run: Run, attempt: int, shards: list[Shard], report: Callable[[float], None]
) -> None:
    """Link each shard into the staged dataset, and write those that are not there to link to."""
    staging = run.paths.attempt(attempt).staging
    with OutputChecksums(run.output, run.cache) as checksums:
        for done, shard in enumerate(shards, 1):
            target = _find_written(run, shard, checksums)
            if target is None:
                target = run.output / STAGED / shard.identity
                _write(run, attempt, shard, target)
            with files.replacing(staging / SHARDS / shard.name) as link:
                link.symlink_to(target)
            report(done / len(shards))


def _find_written(run: Run, shard: Shard, checksums: OutputChecksums) -> Path | None:
    """Return a published or staged file that already has a shard's bytes."""
    written = files.load_if_sound(written_file(run, shard), Written, section=1)
    if written:
        for name in (f"{SHARDS}/{shard.name}", f"{STAGED}/{shard.identity}"):
            if checksums.sha256(name) == written.sha256:
                return run.output / name
    return None


def _write(run: Run, attempt: int, shard: Shard, path: Path) -> None:
    try:
        with files.atomic_write(path) as file:
            offsets, checksum = _copy_members(run, rows_in_shard(run, attempt, shard), file)
            files.save(written_file(run, shard), offsets, Written(checksum, file.tell()))
    except Exception as error:
        if isinstance(error, CacheDamage) or is_disk_full(error):
            raise
        raise BuildError(f"cannot write {shard.name}: {describe(error)}") from error


def _copy_members(run: Run, rows: Iterator[Row], file: IO[bytes]) -> tuple[bytes, str]:
    """Have the writer make a shard. Return its members' offsets, and its SHA-256."""
    offsets = array("Q")
    awaited: dict[Member, int] = {}

    def samples() -> Iterator[Sample]:
        for row in rows:
            sample = sample_of(row, run.job, run.cache.packs)
            for member in sample.members:
                awaited[member] = len(offsets)
                offsets.append(0)
            yield sample

    checksum, size, unhashed = hashlib.sha256(), 0, bytearray()
    # Hashing can take as long as all the rest, and a small rebuild leaves other cores idle.
    with ThreadPoolExecutor(1) as hasher:
        hashing = hasher.submit(checksum.update, b"")
        for part in run.plugins.load(Writer, run.job.writer).write(samples()):
            if not isinstance(part, bytes):
                offsets[awaited.pop(part)] = size
                part = part.read()
            size += file.write(part)
            unhashed += part
            if len(unhashed) >= _HASHED_AT_ONCE:
                hashing.result()
                hashing, unhashed = hasher.submit(checksum.update, unhashed), bytearray()
        hashing.result()
    checksum.update(unhashed)
    if awaited or any(True for _ in rows):
        raise BuildError(f"the writer {run.job.writer.label} left some members out")
    return offsets.tobytes(), checksum.hexdigest()
