"""Stages shards: a link to the published file where it is still right, else a new file."""

import hashlib
from pathlib import Path

from msgspec import Struct

from speechbuild.api.writer import Writer
from speechbuild.cache import files
from speechbuild.dataset.format import SHARDS
from speechbuild.engine.layout import Shard, rows_of, staging_folder
from speechbuild.engine.output import Published
from speechbuild.engine.run import Run
from speechbuild.engine.samples import sample_of
from speechbuild.errors import BuildError, describe


class Written(Struct, frozen=True):
    sha256: str
    size: int
    #: For each sample, the name, offset and size of each member.
    members: list[list[tuple[str, int, int]]]


def written_file(run: Run, shard: Shard) -> Path:
    return run.cache.record("shards", shard.identity)


def stage_shards(run: Run, attempt: int, shards: list[Shard]) -> None:
    with Published(run.output, run.cache) as published:
        for shard in shards:
            name = f"{SHARDS}/{shard.name}"
            staged = staging_folder(run, attempt) / name
            staged.parent.mkdir(exist_ok=True)
            staged.unlink(missing_ok=True)
            known = files.load_if_sound(written_file(run, shard), Written)
            if known and known.sha256 == published.sha256(name):
                staged.symlink_to(run.output / name)
                continue
            try:
                written = _write(run, attempt, shard, staged)
            except files.CacheDamage:
                raise
            except Exception as error:
                raise BuildError(f"cannot write {shard.name}: {describe(error)}") from error
            files.save(written_file(run, shard), written)


def _write(run: Run, attempt: int, shard: Shard, path: Path) -> Written:
    rows = rows_of(run, attempt, shard)
    samples = [sample_of(row, run.job.buckets, run.cache.packs) for row in rows]
    checksum = hashlib.sha256()
    ranges = {}
    with open(path, "wb") as file:
        for part in run.plugin(Writer, run.job.writer).write(samples):
            if not isinstance(part, bytes):
                ranges[part] = (part.name, file.tell(), part.size)
                part = part.read()
            file.write(part)
            checksum.update(part)
        size = file.tell()
    if len(ranges) != sum(len(sample.members) for sample in samples):
        raise BuildError(f"the writer {run.job.writer.label} left some members out")
    members = [[ranges[member] for member in sample.members] for sample in samples]
    return Written(checksum.hexdigest(), size, members)
