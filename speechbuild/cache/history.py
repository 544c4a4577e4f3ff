"""Which builds have used a cache, when, and what each needs of it."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from speechbuild.cache import files
from speechbuild.cache.store import Cache
from speechbuild.digests import digest_of

RECORD_NAME = re.compile(r"[0-9a-f]{32}-([0-9a-f]{32}(\.started)?|latest)")


class Needs(Struct, frozen=True):
    """The first section of a build's record."""

    name: str
    #: Relative to the cache, so that the two can move together.
    output: str
    #: In the order of the recipe: a shelf, and the build's records on it. None means all of it.
    shelves: list[tuple[str, list[str] | None]]
    #: Its stores of known files.
    files: list[str]


class Latest(Struct, frozen=True):
    """The last build of an output that succeeded."""

    identity: str
    #: A quicker name for the same plan, which lasts until a file is touched.
    shortcut: str | None


class PastBuild(NamedTuple):
    record: Path
    needs: Needs
    #: When it last ran, or was found to have nothing to do.
    used: float
    finished: bool
    #: Whether it made a dataset that is still there, or is the last try at replacing one.
    current: bool


class History:
    """The builds of one output."""

    def __init__(self, cache: Cache, output: Path) -> None:
        self.output = os.fsencode(os.path.relpath(output, cache.root)).decode(errors="replace")
        self._prefix = f"{cache.builds}/{digest_of(self.output)}"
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
    """Every build with a sound record, the most recent first."""
    by_output: dict[str, list[PastBuild]] = defaultdict(list)
    for record in cache.builds.glob("*"):
        if RECORD_NAME.fullmatch(record.name) and (needs := files.load_if_sound(record, Needs)):
            with suppress(FileNotFoundError):
                used, finished = record.stat().st_mtime, not record.suffix
                by_output[needs.output].append(PastBuild(record, needs, used, finished, False))
    builds = []
    for output, own in by_output.items():
        folder = Path(os.path.normpath(cache.root / output))
        current = _current(History(cache, folder), own) if folder.exists() else []
        builds += [each._replace(current=each in current) for each in own]
    return sorted(builds, key=lambda build: -build.used)


def _current(history: History, builds: list[PastBuild]) -> list[PastBuild]:
    # Times alone will not do: a copy of a cache has new ones.
    latest = history.latest()
    named = history.finished(latest.identity) if latest else None
    done = [each for each in builds if each.finished]
    current = sorted(done, key=lambda each: (each.record == named, each.used))[-1:]
    since = current[0].used if current else 0
    tries = [each for each in builds if not each.finished and each.used >= since]
    return current + sorted(tries, key=lambda each: each.used)[-1:]
