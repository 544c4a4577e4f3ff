"""Stages shards, as links: to the published file where that is still right, else to a new one.

New files are named by their identity and outlive the run, so an interrupted build keeps them.
"""

import hashlib
import os
from array import array
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple

from msgspec import Struct

from speechbuild.api.writer import Member, Sample, Writer
from speechbuild.cache import files
from speechbuild.dataset.format import SHARDS, STAGED
from speechbuild.dataset.shard_files import placeholder_for
from speechbuild.errors import BuildError, CacheDamage, describe, is_disk_full
from speechbuild.job.run import Run
from speechbuild.shards.assignment import Shard, ShardFile
from speechbuild.shards.layout import ShardRows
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


def written_file(run: Run, file: ShardFile) -> Path:
    """Return the file of the cache with the offset of every member, and then a `Written`."""
    return run.cache.record(run.job.writer.namespace, file.identity, "shard")


def load_written(run: Run, file: ShardFile) -> Written:
    return files.load(written_file(run, file), Written, section=1)


def placed_rows(run: Run, rows: ShardRows, shard: Shard) -> Iterator[Placed]:
    """Yield a written shard's rows, with the places of their members."""
    parts = [
        (file.part, iter(array("Q", files.load_bytes(written_file(run, file)))))
        for file in shard.files
    ]
    placeholders = {placeholder_for(file.part) for file in shard.files}
    for row in rows.read(shard):
        members = [
            (member.name, next(offsets), member.size)
            for part, offsets in parts
            for member in sample_of(row, run.job, run.cache.packs, part).members
        ]
        yield Placed(row, [member for member in members if member[0] not in placeholders])


def stage_shard(
    run: Run, attempt: int, rows: ShardRows, shard: Shard, checksums: OutputChecksums
) -> None:
    """Link a shard's files into the staged dataset, and write those that are not there."""
    for file in shard.files:
        target = _find_written(run, file, checksums)
        if target is None:
            target = run.output / STAGED / file.identity
            _write(run, rows.read(shard), file, target)
        with files.replacing(run.paths.attempt(attempt).staging / SHARDS / file.name) as link:
            link.symlink_to(target)


def _find_written(run: Run, file: ShardFile, checksums: OutputChecksums) -> Path | None:
    """Return a published or staged file that already has the right bytes."""
    written = files.load_if_sound(written_file(run, file), Written, section=1)
    if written:
        for name in (f"{SHARDS}/{file.name}", f"{STAGED}/{file.identity}"):
            if checksums.sha256(name) == written.sha256:
                return run.output / name
    return None


def _write(run: Run, rows: Iterator[Row], file: ShardFile, path: Path) -> None:
    samples = (sample_of(row, run.job, run.cache.packs, file.part) for row in rows)
    try:
        with files.atomic_write(path) as stream:
            offsets, checksum = _copy_members(run, samples, stream)
            files.save(written_file(run, file), offsets, Written(checksum, stream.tell()))
    except Exception as error:
        if isinstance(error, CacheDamage) or is_disk_full(error):
            raise
        raise BuildError(f"cannot write {file.name}: {describe(error)}") from error


def _copy_members(run: Run, samples: Iterator[Sample], file: IO[bytes]) -> tuple[bytes, str]:
    """Have the writer make a shard's file. Return its members' offsets, and its SHA-256."""
    offsets = array("Q")
    awaited: dict[Member, int] = {}

    def awaiting() -> Iterator[Sample]:
        for sample in samples:
            for member in sample.members:
                awaited[member] = len(offsets)
                offsets.append(0)
            yield sample

    checksum, size, unhashed = hashlib.sha256(), 0, bytearray()
    # Hashing can take as long as all the rest, and a small rebuild leaves other cores idle.
    # Publishing waits for the disk, so the disk gets its bytes as they come.
    with ThreadPoolExecutor(2) as threads:
        hashing = syncing = threads.submit(lambda: None)
        for part in run.plugins.load(Writer, run.job.writer).write(awaiting()):
            if not isinstance(part, bytes):
                offsets[awaited.pop(part)] = size
                part = part.read()
            size += file.write(part)
            unhashed += part
            if len(unhashed) >= _HASHED_AT_ONCE:
                hashing.result()
                hashing, unhashed = threads.submit(checksum.update, unhashed), bytearray()
                if syncing.done():
                    syncing.result()
                    syncing = threads.submit(os.fsync, file.fileno())
        hashing.result()
        syncing.result()
    checksum.update(unhashed)
    if awaited or any(True for _ in samples):
        raise BuildError(f"the writer {run.job.writer.label} left some members out")
    return offsets.tobytes(), checksum.hexdigest()
