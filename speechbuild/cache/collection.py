"""Frees what no recent build needs.

A build has a claim on each of its shelves. Claims are ranked, and all below a floor are given up.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from speechbuild.cache.history import RECORD_NAME, PastBuild, Standing, latest_beside, past_builds
from speechbuild.cache.locks import LOCK, is_locked, owning_shelf
from speechbuild.cache.shelf import TEMPORARY_NAME, Shelf, files_on, shelves_of, sizes_in
from speechbuild.cache.store import Cache

BOOKKEEPING = "(records)"

_DAY = 86400
_STORE_NAME = re.compile(r"[0-9a-f]{32}")
# Copying a large pack is not worth it for less.
_TOLERATED_WASTE = 0.05


class Rank(NamedTuple):
    """Old builds go before current ones, and early steps, as the cheapest to redo, before late."""

    standing: Standing
    used: float
    position: float


@dataclass
class Usage:
    """The shelves of one step."""

    variants: int = 0
    results: int = 0
    bytes: int = 0
    freed: int = 0
    #: Whether a running build kept the collector off any of them.
    busy: bool = False


@dataclass
class Collection:
    steps: dict[str, Usage] = field(default_factory=lambda: defaultdict(Usage))
    #: Builds that are kept for being recent, though their dataset has been replaced or removed.
    earlier_builds: int = 0
    #: Datasets that lost results to the size limit.
    evicted: list[str] = field(default_factory=list)
    #: Outputs that cannot be found, and whose results are kept in case their disk is away.
    away: list[str] = field(default_factory=list)


def collect(
    cache: Cache, keep_days: float, max_size: int | None = None, *, forget_away: bool = False
) -> Collection:
    """With a read-only cache, only work out what would be freed."""
    floor = Rank(Standing.EARLIER, time.time() - keep_days * _DAY, 0)
    waste = _TOLERATED_WASTE
    read_builds = partial(past_builds, cache, forget_away=forget_away)
    if max_size is not None:
        floor, size = _fit(cache, read_builds(), floor, max_size)
        waste = waste if size / (1 - waste) <= max_size else 0
    collection = Collection()
    for folder in shelves_of(cache):
        usage = collection.steps[folder.name.partition("-")[0]]
        _collect_shelf(cache, folder, read_builds, floor, waste, usage)
    builds = read_builds()
    kept = [build for build in builds if _rank(build) >= floor]
    usage = collection.steps[BOOKKEEPING]
    sizes = _bookkeeping(cache)
    usage.bytes = sum(sizes.values())
    for path in sizes.keys() - _own_files(cache, kept) - _unclaimed_yet(cache, builds):
        usage.freed += sizes[path]
        if not cache.read_only:
            path.unlink(missing_ok=True)
    collection.earlier_builds = sum(build.standing == Standing.EARLIER for build in kept)
    evicted = (
        build for build in builds if build.standing == Standing.CURRENT and _rank(build, 0) < floor
    )
    collection.evicted = sorted({build.needs.name for build in evicted})
    outputs = {build.needs.output for build in kept if build.standing != Standing.EARLIER}
    collection.away = sorted({each.absolute for each in outputs if each.find(cache) is None})
    return collection


def _collect_shelf(
    cache: Cache,
    folder: Path,
    read_builds: Callable[[], list[PastBuild]],
    floor: Rank,
    waste: float,
    usage: Usage,
) -> None:
    lock = nullcontext(not is_locked(folder / LOCK)) if cache.read_only else owning_shelf(folder)
    with lock as owned:
        shelf = Shelf(folder)
        usage.variants += 1
        usage.results += shelf.results
        usage.bytes += shelf.size
        if not owned:
            usage.busy = True
            return
        # Read again under the lock: a build may have come and gone since the last shelf.
        for rank, records in _claims(read_builds(), folder.name):
            if rank >= floor:
                shelf.need(records)
        if cache.read_only:
            usage.freed += shelf.freeable(waste)
        else:
            shelf.sweep(waste)
            usage.freed += max(0, shelf.size - sum(files_on(folder).values()))


def _fit(cache: Cache, builds: list[PastBuild], floor: Rank, max_size: int) -> tuple[Rank, int]:
    """Raise the floor until the claims above it fit. Also gives the size that they take."""
    builds = sorted(builds, key=_rank, reverse=True)
    costs: Counter[Rank] = Counter()
    for folder in shelves_of(cache):
        shelf, size = Shelf(folder), 0
        for rank, records in _claims(builds, folder.name):
            if rank >= floor:
                shelf.need(records)
                costs[rank] += (added := shelf.compacted_size() - size)
                size += added
    sizes = _bookkeeping(cache)
    total = sum(sizes.pop(path, 0) for path in _unclaimed_yet(cache, builds))
    for build in builds:
        costs[_rank(build)] += sum(sizes.pop(path, 0) for path in _own_files(cache, [build]))
    for rank in sorted((rank for rank in costs if rank >= floor), reverse=True):
        if total + costs[rank] > max_size:
            return rank._replace(position=rank.position + 0.5), total
        total += costs[rank]
    return floor, total


def _rank(build: PastBuild, position: int | None = None) -> Rank:
    """Without a position: the rank of the build's own record, which is the last to go."""
    return Rank(
        build.standing, build.used, len(build.needs.shelves) if position is None else position
    )


def _claims(builds: list[PastBuild], shelf: str) -> list[tuple[Rank, list[str] | None]]:
    """The highest first."""
    claims = [
        (_rank(build, position), records)
        for build in builds
        for position, (name, records) in enumerate(build.needs.shelves)
        if name == shelf
    ]
    return sorted(claims, key=lambda claim: claim[0], reverse=True)


def _bookkeeping(cache: Cache) -> dict[Path, int]:
    records = sizes_in(cache.builds, RECORD_NAME, TEMPORARY_NAME)
    return records | sizes_in(cache.files, _STORE_NAME, TEMPORARY_NAME)


def _own_files(cache: Cache, builds: list[PastBuild]) -> set[Path]:
    return {
        path
        for build in builds
        for path in (
            build.record,
            latest_beside(build.record),
            *(cache.files / name for name in build.needs.files),
        )
    }


def _unclaimed_yet(cache: Cache, builds: list[PastBuild]) -> set[Path]:
    """New files that no record names. A build that is still hashing may be writing them."""

    def young() -> Iterator[Path]:
        for path in _bookkeeping(cache).keys() - _own_files(cache, builds):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime < _DAY:
                    yield path

    return set(young())
