"""Which builds have used a cache, when, and what each needs of it."""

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


class Location(Struct, frozen=True, array_like=True):
    """An output. One path holds if it moves with the cache, the other if the cache moves alone."""

    relative: str
    absolute: str

    def find(self, cache: Cache) -> Path | None:
        paths = (os.path.normpath(cache.root / self.relative), self.absolute)
        return next((Path(each).resolve() for each in paths if os.path.isdir(each)), None)


class Needs(Struct, frozen=True):
    """The first section of a build's record."""

    name: str
    output: Location
    #: In the order of the recipe: a shelf, and the build's records on it. None means all of it.
    shelves: list[tuple[str, list[str] | None]]
    #: Its stores of known files.
    files: list[str]


class Latest(Struct, frozen=True):
    """The last build of an output that succeeded."""

    name: str
    output: Location
    identity: str
    #: A quicker name for the same plan, which lasts until a file is touched.
    shortcut: str | None


class Standing(IntEnum):
    #: Its dataset has been replaced or removed.
    EARLIER = 0
    #: An unfinished try at replacing a dataset, or one whose record is lost. Its needs are a guess.
    UNSURE = 1
    CURRENT = 2


class PastBuild(NamedTuple):
    record: Path
    needs: Needs
    #: When it last ran, or was found to have nothing to do.
    used: float
    standing: Standing = Standing.EARLIER

    @property
    def finished(self) -> bool:
        return not self.record.suffix


class History:
    """The builds of one output."""

    def __init__(self, cache: Cache, output: Path) -> None:
        self.output = Location(os.path.relpath(output, cache.root), str(output))
        self._prefix = f"{cache.builds}/{digest_of(self.output.relative)}"
        self._latest = latest_beside(Path(self._prefix))

    def finished(self, identity: str) -> Path:
        return Path(f"{self._prefix}-{identity}")

    def started(self, identity: str) -> Path:
        return Path(f"{self._prefix}-{identity}.started")

    def latest(self) -> Latest | None:
        return files.load_if_sound(self._latest, Latest)

    def mark_latest(self, latest: Latest) -> None:
        # A cache that is full or read-only must not fail a build that is done.
        with suppress(OSError):
            self.started(latest.identity).unlink(missing_ok=True)
            os.utime(self.finished(latest.identity))
            if latest != self.latest():
                files.save(self._latest, latest)


def latest_beside(record: Path) -> Path:
    """The file that names the latest build of the same output."""
    return record.with_name(f"{record.name.partition('-')[0]}-latest")


def past_builds(cache: Cache) -> list[PastBuild]:
    """The most recent first."""
    groups: dict[Path, list[Path]] = defaultdict(list)
    for record in cache.builds.glob("*"):
        if RECORD_NAME.fullmatch(record.name):
            groups[latest_beside(record)].append(record)
    histories = [own for latest, paths in groups.items() if (own := _read(cache, latest, paths))]
    builds = []
    seen: set[Path | None] = {None}
    # After a move one folder can have two histories, and the newer speaks for it.
    for own in sorted(histories, key=lambda own: -max(each.used for each in own)):
        folder = own[0].needs.output.find(cache)
        builds += (
            [each._replace(standing=Standing.EARLIER) for each in own] if folder in seen else own
        )
        seen.add(folder)
    return sorted(builds, key=lambda build: -build.used)


def _read(cache: Cache, pointer: Path, records: list[Path]) -> list[PastBuild]:
    """One output's builds, standing as they do if the output is still there."""
    builds = []
    for record in records:
        if record != pointer and (needs := files.load_if_sound(record, Needs)):
            with suppress(FileNotFoundError):
                builds.append(PastBuild(record, needs, record.stat().st_mtime))
    done = [each for each in builds if each.finished]
    standing = Standing.CURRENT
    # Times alone will not do: a copy of a cache has new ones.
    if latest := files.load_if_sound(pointer, Latest):
        record = pointer.with_name(pointer.name.replace("latest", latest.identity))
        if not (done := [each for each in done if each.record == record]):
            everything = [(each.name, None) for each in cache.packs.root.glob("*")]
            needs = Needs(latest.name, latest.output, list(everything), [])
            with suppress(FileNotFoundError):
                done, standing = (
                    [PastBuild(record, needs, pointer.stat().st_mtime)],
                    Standing.UNSURE,
                )
    current = [each._replace(standing=standing) for each in sorted(done, key=_used)[-1:]]
    since = max(map(_used, current), default=0)
    return current + [
        each._replace(standing=Standing.UNSURE)
        if not each.finished and each.used >= since
        else each
        for each in builds
        if each.record not in [one.record for one in current]
    ]


def _used(build: PastBuild) -> float:
    return build.used
