"""A run: one attempt to carry out a plan. Its folder is all that its workers share."""

import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from speechbuild.api.plugin import Plugin
from speechbuild.api.step import Step
from speechbuild.cache import files
from speechbuild.cache.files import CacheDamage
from speechbuild.cache.shelf import KEYS
from speechbuild.cache.store import Cache
from speechbuild.dataset.format import RUNS
from speechbuild.digests import digest_of, digest_unordered
from speechbuild.engine.fingerprints import SETTINGS_FILES, Fingerprinter
from speechbuild.engine.job import Partition, Setup, Spec
from speechbuild.engine.jobmaker import spec_of
from speechbuild.engine.listing import Listed
from speechbuild.engine.plan import Plan
from speechbuild.engine.recordings import Place
from speechbuild.engine.rows import Ledger
from speechbuild.errors import BuildError
from speechbuild.registry import PluginError, Registry

P = TypeVar("P", bound=Plugin)

_PARTITIONS_PER_WORKER = 4
_ROWS_PER_PARTITION = 1000
_MAX_ATTEMPTS = 5


class Scale(NamedTuple):
    """The most tasks of steps and of shards. Luigi's time grows with the square of the number."""

    tasks: int
    writers: int


ONE_MACHINE, CLUSTER = Scale(500, 32), Scale(2048, 128)


class Whereabouts(Struct):
    """What a partition's rows leave out, so that their digests do not depend on it."""

    #: By the digest of the recording.
    places: dict[str, Place]
    #: By the key of the source's row.
    origins: dict[str, str]
    stated_durations: dict[str, float]
    #: Paths, by digest.
    sidecars: dict[str, str]


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.token = folder.name
        self.setup = files.load(folder / "setup", Setup)
        self.job = self.setup.job
        self.output = Path(self.setup.output)
        self.cache = Cache(Path(self.setup.cache))
        self.partitions = range(len(self.setup.partitions))
        #: By position: the padded seconds that this process has found too many for one batch.
        self.too_large: dict[int, float] = {}
        self._ready: set[int] = set()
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
            # A source has none: the files that its settings name are the whole corpus.
            planned = spec.fingerprint
            if planned and planned != self._fingerprinter.fingerprint(plugin, spec.device):
                raise BuildError(
                    f"the code or the files of {spec.label} changed during the build, or since "
                    "this Python process loaded it. Build again, in a new process."
                )
            self._plugins[kind, spec] = plugin
        instance: P = self._plugins[kind, spec]
        return instance

    def step(self, position: int) -> Step:
        return self.plugin(Step, self.job.steps[position].plugin)

    def set_up(self, position: int, device: str) -> None:
        """Once for each step in a process."""
        if position not in self._ready:
            self.step(position).setup(device)
            self._ready.add(position)

    def whereabouts(self, partition: int) -> Whereabouts:
        return files.load(self.folder / "whereabouts" / str(partition), Whereabouts)

    def identity(self, position: int, partition: int) -> str:
        """Stands for a partition's rows as they reach a step, or the end of the chain."""
        identity = self.setup.partitions[partition].identity
        for earlier, step in enumerate(self.job.steps[:position]):
            asked = self.statistics(earlier) if step.statistics else None
            plugin = step.plugin
            identity = digest_of(identity, plugin.label, plugin.fingerprint, step.only, asked)
        return identity

    def ledger(self, position: int, partition: int) -> Path:
        if position == 0:
            return self.folder / "rows" / str(partition)
        shelf = self.job.steps[position - 1].plugin.shelf
        return self.cache.record(shelf, self.identity(position, partition), "ledger")

    def keys_file(self, position: int, partition: int) -> Path:
        """Tells the collector which of a step's results a partition uses."""
        return self.ledger(position + 1, partition).with_suffix(f".{KEYS}")

    def statistics_file(self, position: int) -> Path:
        return self.folder / "statistics" / str(position)

    def statistics(self, position: int) -> dict[str, Any]:
        return files.load(self.statistics_file(position), dict[str, Any])

    @cached_property
    def inherited(self) -> dict[str, Any]:
        """The statistics of the dataset that the recipe extends."""
        return files.load(self.folder / "inherited", dict[str, Any])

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
            self.discard(damage.path)
        # A second find suggests more, and there are too few attempts to meet them one by one.
        if attempt == 1:
            self._scrub()

    def discard(self, damaged: Path) -> None:
        damaged.unlink(missing_ok=True)
        self.warn(
            f"damaged files in the cache {self.cache.root} were removed, and their work redone"
        )

    def warn(self, message: str) -> None:
        """Leave a message for the summary, from any process."""
        files.save(self.folder / "warnings" / digest_of(message), message)

    def warnings(self) -> list[str]:
        return sorted(files.load(each, str) for each in self.folder.glob("warnings/[!.]*"))

    def _scrub(self) -> None:
        for shelf in self.job.shelves:
            self.cache.packs.scrub(shelf)
            for ledger in (self.cache.packs.root / shelf).glob("*.ledger"):
                files.discard_if_damaged(ledger)

    @cached_property
    def _registry(self) -> Registry:
        return Registry(map(Path, self.setup.plugin_files), self.setup.use)

    @cached_property
    def _fingerprinter(self) -> Fingerprinter:
        return Fingerprinter(self.cache.known_files(SETTINGS_FILES), as_loaded=True)


@lru_cache(maxsize=1)
def open_run(folder: str) -> Run:
    """One instance per process, which is what keeps models loaded between tasks."""
    return Run(Path(folder))


def start_run(plan: Plan, workers: int, folder: Path, scale: Scale = ONE_MACHINE) -> Run:
    listing = plan.listing
    count = _partition_count(len(listing), scale.tasks // (len(plan.job.steps) + 1), workers)
    groups = listing.traits["recording"] % count
    partitions: list[Partition] = []
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        _write_partition(folder, len(partitions), [listing[at] for at in members.tolist()])
        identity = digest_unordered(listing.numbers["digest"][members])
        partitions.append(Partition(identity, len(members)))
    setup = replace(
        setup_of(plan),
        partitions=partitions,
        totals=dict(listing.totals),
        faulty=dict(listing.faulty),
        writers=scale.writers,
    )
    files.save(folder / "rejected", listing.rejected)
    files.save(folder / "listed", listing.row_digests().tobytes())
    files.save(folder / "inherited", plan.ancestor.statistics if plan.ancestor else {})
    files.save(folder / "setup", setup, private=True)
    return open_run(str(folder))


def setup_of(plan: Plan) -> Setup:
    """As yet without rows."""
    recipe = plan.recipe
    return Setup(
        job=plan.job,
        output=str(recipe.output),
        cache=str(recipe.cache),
        plugin_files=[str(file) for file in recipe.plugin_files],
        use=recipe.use,
        sources={each.label: spec_of(each.plugin, each.label) for each in recipe.sources},
        extends=str(plan.ancestor.file) if plan.ancestor and not plan.ancestor.is_own else None,
        accept_changes=recipe.accept_changes,
        renumber=recipe.renumber,
        is_trial=recipe.is_trial,
    )


def started_run(plan: Plan) -> Run | None:
    folder = folder_of(plan)
    return open_run(str(folder)) if (folder / "setup").exists() else None


def folder_of(plan: Plan) -> Path:
    return plan.recipe.output / RUNS / plan.token


def _partition_count(rows: int, most: int, workers: int) -> int:
    """A power of two, so that it seldom changes as a corpus grows."""
    wanted = max(workers * _PARTITIONS_PER_WORKER, rows // _ROWS_PER_PARTITION)
    allowed = max(most, 2 * workers - 1)
    return 1 << (min(wanted, allowed).bit_length() - 1)


def _write_partition(folder: Path, number: int, members: list[Listed]) -> None:
    Ledger([each.row for each in members]).save(folder / "rows" / str(number))
    places = {each.row.span.digest: each.place for each in members}
    origins = {each.row.root: each.origin for each in members}
    stated = {each.row.root: each.stated_duration for each in members if each.stated_duration}
    sidecars = {digest: path for each in members for digest, path in each.sidecar_paths.items()}
    whereabouts = Whereabouts(places, origins, stated, sidecars)
    files.save(folder / "whereabouts" / str(number), whereabouts, private=True)
