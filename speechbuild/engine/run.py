"""A run: one attempt to carry out a plan. Its folder is all that its workers share."""

import json
import shutil
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from speechbuild.api.plugin import Plugin
from speechbuild.api.step import Step
from speechbuild.cache import files
from speechbuild.cache.files import CacheDamage
from speechbuild.cache.store import Cache
from speechbuild.dataset.format import WORK
from speechbuild.digests import digest_of, digest_unordered
from speechbuild.engine.fingerprints import Fingerprinter
from speechbuild.engine.job import Partition, Setup, Spec
from speechbuild.engine.listing import Listed
from speechbuild.engine.plan import Plan, spec_of
from speechbuild.engine.recordings import Place
from speechbuild.engine.rows import Ledger
from speechbuild.errors import BuildError
from speechbuild.registry import PluginError, Registry

P = TypeVar("P", bound=Plugin)

_RUNS = f"{WORK}/runs"

# Luigi's scheduling time grows with the square of the number of tasks.
_MAX_TASKS = 500
_PARTITIONS_PER_WORKER = 4
_ROWS_PER_PARTITION = 1000
_MAX_ATTEMPTS = 5


class Whereabouts(Struct):
    """What a partition's rows leave out, so that their digests do not depend on it."""

    #: By the digest of the recording.
    places: dict[str, Place]
    #: By the key of the source's row.
    origins: dict[str, str]


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token = folder.name
        self.setup = files.load(folder / "setup", Setup)
        self.job = self.setup.job
        self.output = Path(self.setup.output)
        self.cache = Cache(Path(self.setup.cache))
        self.partitions = range(len(self.setup.partitions))
        #: The positions of the steps that this process has set up.
        self.ready: set[int] = set()
        self._plugins: dict[tuple[type[Plugin], Spec], Any] = {}

    def plugin(self, kind: type[P], spec: Spec) -> P:
        """This process's instance of a plugin, once it is known to be the one that was planned."""
        if (kind, spec) not in self._plugins:
            try:
                plugin = self._registry.find(kind, spec.name).model_validate(
                    json.loads(spec.settings)
                )
            except PluginError as error:
                raise BuildError(str(error)) from None
            if spec.fingerprint not in ("", self._fingerprinter.fingerprint(plugin, spec.device)):
                raise BuildError(
                    f"the code or the files of {spec.label} changed during the build, or since "
                    "this Python process loaded it. Build again, in a new process."
                )
            self._plugins[kind, spec] = plugin
        instance: P = self._plugins[kind, spec]
        return instance

    def step(self, position: int) -> Step:
        return self.plugin(Step, self.job.steps[position].plugin)

    def whereabouts(self, partition: int) -> Whereabouts:
        return files.load(self.folder / "whereabouts" / str(partition), Whereabouts)

    def identity(self, position: int, partition: int) -> str:
        """Stands for a partition's rows as they reach a step, or the end of the chain."""
        identity = digest_of(self.job.core, self.setup.partitions[partition].identity)
        for earlier, step in enumerate(self.job.steps[:position]):
            asked = self.statistics(earlier) if step.statistics else None
            plugin = step.plugin
            identity = digest_of(identity, plugin.label, plugin.fingerprint, step.only, asked)
        return identity

    def ledger(self, position: int, partition: int) -> Path:
        if position == 0:
            return self.folder / "rows" / str(partition)
        return self.cache.record("ledgers", self.identity(position, partition))

    def statistics_file(self, position: int) -> Path:
        return self.folder / "statistics" / str(position)

    def statistics(self, position: int) -> dict[str, Any]:
        return files.load(self.statistics_file(position), dict[str, Any])

    def scratch(self, attempt: int) -> Path:
        """Holds what points into packs, and so does not outlive an attempt."""
        return self.folder / f"attempt-{attempt}"

    @property
    def attempt(self) -> int:
        return next(number for number in range(_MAX_ATTEMPTS + 1) if not self.is_void(number))

    def is_void(self, attempt: int) -> bool:
        return (self.folder / f"void-{attempt}").exists()

    def void(self, attempt: int, damage: CacheDamage | None) -> None:
        """End an attempt that met a damaged cache. The next one redoes what is missing."""
        if damage and damage.path.is_relative_to(self.folder):
            raise BuildError(f"{damage}. Was the output folder changed during the build?")
        if attempt + 1 >= _MAX_ATTEMPTS:
            raise BuildError(
                f"files in the cache {self.cache.root} keep going bad or missing. Check its disk."
            )
        (self.folder / f"void-{attempt}").touch()
        if damage:
            damage.path.unlink(missing_ok=True)
        # A second find suggests more, and there are too few attempts to meet them one by one.
        if attempt == 1:
            self._scrub()

    def _scrub(self) -> None:
        for step in self.job.steps:
            self.cache.packs.scrub(step.plugin.shelf)
        for ledger in self.cache.records("ledgers"):
            files.discard_if_damaged(ledger)

    @cached_property
    def _registry(self) -> Registry:
        return Registry(map(Path, self.setup.plugin_files))

    @cached_property
    def _fingerprinter(self) -> Fingerprinter:
        return Fingerprinter(self.cache.known_files("settings"), as_loaded=True)


@lru_cache(maxsize=1)
def open_run(folder: str) -> Run:
    """One instance per process, which is what keeps models loaded between tasks."""
    return Run(Path(folder))


def start_run(plan: Plan, workers: int) -> Run:
    """Replace any earlier run with one of this plan. The caller holds the output's lock."""
    recipe, listing, folder = plan.recipe, plan.listing, _folder_of(plan)
    clear_runs(recipe.output)
    count = _partition_count(len(listing.rows), len(plan.job.steps) + 1, workers)
    groups: dict[int, list[Listed]] = defaultdict(list)
    for listed in listing.rows:
        groups[int(listed.row.span.digest[:8], 16) % count].append(listed)
    setup = Setup(
        job=plan.job,
        output=str(recipe.output),
        cache=str(recipe.cache),
        plugin_files=[str(file) for file in recipe.plugin_files],
        sources={each.label: spec_of(each.plugin, each.label) for each in recipe.sources},
        partitions=[
            _write_partition(folder, number, groups[group])
            for number, group in enumerate(sorted(groups))
        ],
        totals=dict(listing.totals),
        faulty=dict(listing.faulty),
    )
    files.save(folder / "rejected", listing.rejected)
    files.save(folder / "setup", setup)
    return open_run(str(folder))


def started_run(plan: Plan) -> Run | None:
    folder = _folder_of(plan)
    return open_run(str(folder)) if (folder / "setup").exists() else None


def clear_runs(output: Path) -> None:
    """Remove the folders of finished and dead runs. The caller holds the output's lock."""
    shutil.rmtree(output / _RUNS, ignore_errors=True)


def _folder_of(plan: Plan) -> Path:
    return plan.recipe.output / _RUNS / plan.token


def _partition_count(rows: int, tasks_each: int, workers: int) -> int:
    """A power of two, so that it seldom changes as a corpus grows."""
    wanted = max(workers * _PARTITIONS_PER_WORKER, rows // _ROWS_PER_PARTITION)
    allowed = max(_MAX_TASKS // tasks_each, 2 * workers - 1)
    return 1 << (min(wanted, allowed).bit_length() - 1)


def _write_partition(folder: Path, number: int, members: list[Listed]) -> Partition:
    Ledger([each.row for each in members]).save(folder / "rows" / str(number))
    places = {each.row.span.digest: each.place for each in members}
    origins = {each.row.root: each.origin for each in members}
    files.save(folder / "whereabouts" / str(number), Whereabouts(places, origins))
    return Partition(digest_unordered(each.digest for each in members), len(members))
