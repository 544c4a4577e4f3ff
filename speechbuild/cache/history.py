"""Which builds have used a cache, when, and which of its files each build needs."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from speechbuild.cache import files
from speechbuild.cache.store import Cache
from speechbuild.digests import digest_of

RECORD_NAME = re.compile(r"[0-9a-f]{32}-([0-9a-f]{32}(\.started)?|latest)")


class OutputLocation(Struct, frozen=True, array_like=True):
    """Where an output is: one path holds if it moves with the cache, the other if it stays."""

    relative: str
    absolute: str

    def find(self, cache: Cache) -> Path | None:
        """Return the output's folder, or None if it is at neither path."""
        return next((each.resolve() for each in self._paths(cache) if os.path.isdir(each)), None)

    def was_deleted(self, cache: Cache) -> bool:
        """Whether an output that is not there was deleted, and is not just on a disk that is away.

        An absent disk leaves the folder above the output missing, or else empty.
        """
        for path in self._paths(cache):
            with suppress(OSError), os.scandir(path.parent) as neighbours:
                if not path.is_symlink() and any(neighbours):
                    return True
        return False

    def _paths(self, cache: Cache) -> list[Path]:
        return [Path(os.path.normpath(cache.root / self.relative)), Path(self.absolute)]


class GcRoots(Struct, frozen=True):
    """The files of the cache that a build needs. This is the first section of its record."""

    name: str
    output: OutputLocation
    #: In the order of the recipe: a namespace, and the build's records in it. None means all of it.
    namespaces: list[tuple[str, list[str] | None]]
    #: The names of its digest caches and its hashed batches.
    files: list[str]


class Latest(Struct, frozen=True):
    """The last build of an output that succeeded."""

    name: str
    output: OutputLocation
    identity: str
    #: Stands for the identity until a file is touched. None if a file was too new to trust.
    stat_digest: str | None


class Retention(IntEnum):
    """How much a build's results are worth keeping. `cache gc` gives up the lowest first."""

    #: Its dataset has been replaced or removed.
    EARLIER = 0
    #: An unfinished try at replacing a dataset, or one whose record is lost. Its needs are a guess.
    UNSURE = 1
    CURRENT = 2


class PastBuild(NamedTuple):
    record: Path
    roots: GcRoots
    #: When it last ran, or was found to have nothing to do.
    used: float
    retention: Retention = Retention.EARLIER

    @property
    def finished(self) -> bool:
        return not self.record.suffix


class History:
    """The files that record the builds of one output."""

    def __init__(self, cache: Cache, output: Path) -> None:
        self.output = OutputLocation(os.path.relpath(output, cache.root), str(output))
        self._prefix = f"{cache.builds}/{digest_of(self.output.relative)}"
        self._latest = latest_beside(Path(self._prefix))

    def finished(self, identity: str) -> Path:
        """Return the file that records a build once it has succeeded."""
        return Path(f"{self._prefix}-{identity}")

    def started(self, identity: str) -> Path:
        """Return the file that records a build while it runs."""
        return Path(f"{self._prefix}-{identity}.started")

    def latest(self) -> Latest | None:
        return files.load_if_sound(self._latest, Latest)

    def mark_latest(self, latest: Latest) -> None:
        """Record that the output now holds this build's dataset."""
        # A cache that is full or read-only must not fail a build that is done.
        with suppress(OSError):
            self.started(latest.identity).unlink(missing_ok=True)
            os.utime(self.finished(latest.identity))
            if latest != self.latest():
                files.save(self._latest, latest)


def latest_beside(record: Path) -> Path:
    """Return the file that names the latest build of the same output as a record."""
    return record.with_name(f"{record.name.partition('-')[0]}-latest")


def past_builds(cache: Cache, *, forget_away: bool = False) -> list[PastBuild]:
    """Return all builds, the most recent first. An output that is away counts as present.

    With `forget_away` it counts as deleted.
    """
    groups: dict[Path, list[Path]] = defaultdict(list)
    for record in cache.builds.glob("*"):
        if RECORD_NAME.fullmatch(record.name):
            groups[latest_beside(record)].append(record)
    histories = list(
        filter(None, (_read(cache, latest, paths) for latest, paths in groups.items()))
    )
    builds = []
    seen: set[Path] = set()
    # After a move one folder can have two histories, and the newer speaks for it.
    for own in sorted(histories, key=lambda own: -max(map(_used, own))):
        output = own[0].roots.output
        folder = output.find(cache)
        if folder is None and not (forget_away or output.was_deleted(cache)):
            folder = Path(output.absolute)
        if folder is None or folder in seen:
            builds += [each._replace(retention=Retention.EARLIER) for each in own]
        else:
            builds += own
            seen.add(folder)
    return sorted(builds, key=_used, reverse=True)


def _read(cache: Cache, pointer: Path, records: list[Path]) -> list[PastBuild]:
    """Return one output's builds, with the retention that they have if the output is there."""
    builds = {}
    for record in records:
        roots = files.load_if_sound(record, GcRoots)
        if roots:
            with suppress(FileNotFoundError):
                builds[record] = PastBuild(record, roots, record.stat().st_mtime)
    last = _last_success(cache, pointer, builds)
    for record, build in builds.items():
        if not build.finished and (last is None or build.used >= last.used):
            builds[record] = build._replace(retention=Retention.UNSURE)
    if last:
        builds[last.record] = last
    return list(builds.values())


def _last_success(cache: Cache, pointer: Path, builds: dict[Path, PastBuild]) -> PastBuild | None:
    """Return the build whose dataset is in the output.

    Times decide only if the pointer is lost, since a copy of a cache has new times.
    """
    latest = files.load_if_sound(pointer, Latest)
    if latest is None:
        newest = max((each for each in builds.values() if each.finished), key=_used, default=None)
        return newest._replace(retention=Retention.CURRENT) if newest else None
    record = pointer.with_name(pointer.name.replace("latest", latest.identity))
    if record in builds:
        return builds[record]._replace(retention=Retention.CURRENT)
    namespaces = cache.packs.root.glob("*")
    everything = GcRoots(latest.name, latest.output, [(each.name, None) for each in namespaces], [])
    with suppress(FileNotFoundError):
        return PastBuild(record, everything, pointer.stat().st_mtime, Retention.UNSURE)
    return None


def _used(build: PastBuild) -> float:
    return build.used
