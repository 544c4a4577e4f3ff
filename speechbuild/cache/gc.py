"""`cache gc`: frees what no recent build needs.

A build has a claim on each of its namespaces. Claims are ranked, and those below a floor are given
up.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from speechbuild.cache.history import RECORD_NAME, PastBuild, Retention, latest_beside, past_builds
from speechbuild.cache.namespace import TEMPORARY_NAME, Namespace, files_in, namespaces_of, sizes_in
from speechbuild.cache.store import Cache
from speechbuild.locks import is_namespace_in_use, owning_namespace

BOOKKEEPING = "(records)"

_DAY = 86400
_STORE_NAME = re.compile(r"[0-9a-f]{32}")
# Copying a large pack is not worth it for less.
_TOLERATED_WASTE = 0.05


class Rank(NamedTuple):
    """Orders claims. Old builds go first, and within a build the early, cheap steps."""

    retention: Retention
    used: float
    step_index: float


@dataclass
class Usage:
    """The size of the namespaces of one step."""

    variants: int = 0
    results: int = 0
    bytes: int = 0
    freed: int = 0
    #: Whether a running build kept `cache gc` off any of them.
    busy: bool = False


@dataclass
class Collection:
    """What `collect` found and freed."""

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
    """Free what no recent build needs. With a read-only cache, only count it."""
    floor = Rank(Retention.EARLIER, time.time() - keep_days * _DAY, 0)
    waste = _TOLERATED_WASTE
    read_builds = partial(past_builds, cache, forget_away=forget_away)
    if max_size is not None:
        floor, size = _fit(cache, read_builds(), floor, max_size)
        if size / (1 - waste) > max_size:
            waste = 0
    collection = Collection()
    for folder in namespaces_of(cache):
        usage = collection.steps[folder.name.partition("-")[0]]
        _collect_namespace(cache, folder, read_builds, floor, waste, usage)
    builds = read_builds()
    kept = [build for build in builds if _rank(build) >= floor]
    usage = collection.steps[BOOKKEEPING]
    sizes = _bookkeeping(cache)
    usage.bytes = sum(sizes.values())
    for path in sizes.keys() - _own_files(cache, kept) - _unclaimed_yet(cache, builds):
        usage.freed += sizes[path]
        if not cache.read_only:
            path.unlink(missing_ok=True)
    collection.earlier_builds = sum(build.retention == Retention.EARLIER for build in kept)
    evicted = (
        build
        for build in builds
        if build.retention == Retention.CURRENT and _rank(build, 0) < floor
    )
    collection.evicted = sorted({build.roots.name for build in evicted})
    outputs = {build.roots.output for build in kept if build.retention != Retention.EARLIER}
    collection.away = sorted({each.absolute for each in outputs if each.find(cache) is None})
    return collection


def _collect_namespace(
    cache: Cache,
    folder: Path,
    read_builds: Callable[[], list[PastBuild]],
    floor: Rank,
    waste: float,
    usage: Usage,
) -> None:
    lock: AbstractContextManager[bool]
    if cache.read_only:
        lock = nullcontext(not is_namespace_in_use(folder))
    else:
        lock = owning_namespace(folder)
    with lock as owned:
        namespace = Namespace(folder)
        usage.variants += 1
        usage.results += namespace.results
        usage.bytes += namespace.size
        if not owned:
            usage.busy = True
            return
        # Read again under the lock: a build may have come and gone since the last namespace.
        for rank, records in _claims(read_builds(), folder.name):
            if rank >= floor:
                namespace.need(records)
        if cache.read_only:
            usage.freed += namespace.freeable(waste)
        else:
            namespace.sweep(waste)
            usage.freed += max(0, namespace.size - sum(files_in(folder).values()))


def _fit(cache: Cache, builds: list[PastBuild], floor: Rank, max_size: int) -> tuple[Rank, int]:
    """Return the lowest floor at which the claims above it fit, and the size that they take."""
    builds = sorted(builds, key=_rank, reverse=True)
    costs: Counter[Rank] = Counter()
    for folder in namespaces_of(cache):
        namespace, size = Namespace(folder), 0
        for rank, records in _claims(builds, folder.name):
            if rank >= floor:
                namespace.need(records)
                added = namespace.compacted_size() - size
                costs[rank] += added
                size += added
    sizes = _bookkeeping(cache)
    total = sum(sizes.pop(path, 0) for path in _unclaimed_yet(cache, builds))
    for build in builds:
        costs[_rank(build)] += sum(sizes.pop(path, 0) for path in _own_files(cache, [build]))
    for rank in sorted((rank for rank in costs if rank >= floor), reverse=True):
        if total + costs[rank] > max_size:
            return rank._replace(step_index=rank.step_index + 0.5), total
        total += costs[rank]
    return floor, total


def _rank(build: PastBuild, step_index: int | None = None) -> Rank:
    """Return the rank of a build's claim on a step, or of its own record, which goes last."""
    if step_index is None:
        step_index = len(build.roots.namespaces)
    return Rank(build.retention, build.used, step_index)


def _claims(builds: list[PastBuild], namespace: str) -> list[tuple[Rank, list[str] | None]]:
    """Return the claims on a namespace, the highest first, each with the records that it needs."""
    claims = [
        (_rank(build, step_index), records)
        for build in builds
        for step_index, (name, records) in enumerate(build.roots.namespaces)
        if name == namespace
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
            *(cache.files / name for name in build.roots.files),
        )
    }


def _unclaimed_yet(cache: Cache, builds: list[PastBuild]) -> set[Path]:
    """Return the new files that no record names. A build that is hashing may be writing them."""

    def young() -> Iterator[Path]:
        for path in _bookkeeping(cache).keys() - _own_files(cache, builds):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime < _DAY:
                    yield path

    return set(young())
