"""Divides the hashing of a corpus into parts, so that the hosts of a cluster can share it.

A part only adds to the digest cache. The hash stage reads whatever no part has hashed.
"""

from array import array
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import compress, islice
from pathlib import Path

import luigi
import numpy as np
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from speechbuild.cache import files
from speechbuild.cache.digest_cache import DigestCache
from speechbuild.cache.spill import Spill
from speechbuild.cache.store import Cache
from speechbuild.dataset.format import RUNS
from speechbuild.digests import digest_of
from speechbuild.execution.cluster.dispatcher import Host, dispatch_shared
from speechbuild.execution.task import BuildTask, ShareReport, pending_tasks
from speechbuild.job.paths import RunPaths
from speechbuild.job.plugins import LoadedPlugins, PluginSetup
from speechbuild.profiler import IDLE, timed
from speechbuild.sources.hashed_batches import batch_files
from speechbuild.sources.hasher import Hasher, unhashed_files
from speechbuild.sources.scalars import encode_scalars
from speechbuild.sources.scan import Scan
from speechbuild.sources.scanned_rows import decode_rows
from speechbuild.sources.source_scan import SourceScan

_MAX_PARTS = 256
# Less than this is not worth a task.
_FILES_PER_PART, _BYTES_PER_PART = 64, 1 << 26
_FILES_AT_ONCE = 256
_SUFFIX = "-hashing"


class HashingSetup(Struct, frozen=True):
    """The file that describes a folder of parts."""

    plugins: PluginSetup
    cache: str
    parts: int


class Hash(BuildTask):
    """Hashes the files of one part, into a digest cache of its own."""

    activity = "hashing"
    part = luigi.IntParameter()

    def is_done(self) -> bool:
        return self._marker.exists()

    def work(self, device: str, report: ShareReport) -> None:
        folder = self.paths.folder
        file = _part_file(folder, self.part)
        label, scope = files.load(file, tuple[str, str])
        rows = decode_rows(files.load_bytes(file, 1))
        with (
            DigestCache(folder / f"{scope}-{self.part}.hashes") as digest_cache,
            Hasher(_plugins_of(folder).source(label), digest_cache) as hasher,
        ):
            for start in range(0, len(rows), _FILES_AT_ONCE):
                report(start / len(rows))
                batch = rows[start : start + _FILES_AT_ONCE]
                hasher.hash_recordings(batch)
                for row in batch:
                    for sidecar in (row.sidecars or {}).values():
                        hasher.hash_sidecar(sidecar)
        self._marker.touch()

    @property
    def _marker(self) -> Path:
        return self.paths.folder / f"hashed-{self.part}"


def divide_hashing(scan: Scan) -> Path | None:
    """Write the parts into a folder and return it, or None if there is too little to share."""
    folder = scan.run_folder.with_name(scan.token + _SUFFIX)
    count = 0
    for source in scan.sources:
        for rows in _parts(scan, source, max(1, _MAX_PARTS // len(scan.sources))):
            about = source.entry.label, digest_of(source.digest_scope)
            files.save(_part_file(folder, count), about, b"\n".join(rows), private=True)
            count += 1
    if not count:
        return None
    setup = HashingSetup(PluginSetup.of(scan.recipe), str(scan.recipe.cache), count)
    files.save(RunPaths(folder).setup, setup, private=True)
    return folder


def is_hashing(folder: Path) -> bool:
    """Return whether a posted folder has parts to hash, and not a run."""
    return folder.name.endswith(_SUFFIX)


@timed(IDLE)
def hash_shared(host: Host, folder: Path, watch: Callable[[], None]) -> None:
    """Work on a folder's parts with the other hosts until all are hashed."""
    count = files.load(RunPaths(folder).setup, HashingSetup).parts
    tasks = [Hash.of(folder, 0, part=part) for part in range(count)]
    pending = pending_tasks(tasks)
    left = set(pending)

    def report(task: BuildTask, share: float) -> None:
        if share == 1:
            left.discard(task)
            host.progress.update("hashing parts of the audio", count - len(left), count)

    if pending:
        dispatch_shared(host, watch, pending, report)


def gather_hashes(scan: Scan) -> None:
    """Add the digests of every part that has been hashed to the sources' digest caches."""
    for source in scan.sources:
        pattern = f"*/{digest_of(source.digest_scope)}-*.hashes"
        parts = list((scan.recipe.output / RUNS).glob(pattern))
        if parts:
            with scan.cache.digest_cache(source.digest_scope) as digest_cache:
                for part in parts:
                    with DigestCache(part) as own:
                        digest_cache.absorb(own)


def _parts(scan: Scan, source: SourceScan, most: int) -> Iterator[list[bytes]]:
    """Divide the unhashed files in the order of the rows, so an archive is read front to back."""
    blocks, digests, sizes = Spill(), array("Q"), array("Q")
    with scan.cache.digest_cache(source.digest_scope) as digest_cache:
        for number, hashed in enumerate(batch_files(scan.recipe, scan.cache, source)):
            rows = [] if hashed.exists() else decode_rows(source.batches[number])
            found = {
                encode_scalars(file): size
                for row in rows
                for file, size in unhashed_files(row, digest_cache)
            }
            blocks.append(b"\n".join(found))
            digests.extend(map(xxh3_64_intdigest, found))
            sizes.extend(found.values())
    # The spans of one file may be in many batches.
    is_first = np.zeros(len(digests), bool)
    is_first[np.unique(np.asarray(digests), return_index=True)[1]] = True
    total, size = int(is_first.sum()), int(np.asarray(sizes)[is_first].sum())
    count = min(max(total // _FILES_PER_PART, size // _BYTES_PER_PART), total, most)
    lines = compress((line for block in blocks for line in block.splitlines()), is_first)
    for part in range(count):
        yield list(islice(lines, total * (part + 1) // count - total * part // count))


def _part_file(folder: Path, part: int) -> Path:
    return folder / "parts" / str(part)


@lru_cache(maxsize=1)
def _plugins_of(folder: Path) -> LoadedPlugins:
    setup = files.load(RunPaths(folder).setup, HashingSetup)
    return LoadedPlugins(setup.plugins, Cache(Path(setup.cache)))
