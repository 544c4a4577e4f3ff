"""A run: a job and its partitioned rows, in a folder from which any worker can open it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from speechbuild.api.step import Step
from speechbuild.cache import files
from speechbuild.cache.store import Cache
from speechbuild.job.attempts import Attempts
from speechbuild.job.job import Job
from speechbuild.job.paths import RunPaths
from speechbuild.job.plugins import LoadedPlugins, PluginSetup


class Partition(Struct, frozen=True):
    #: The digest of its rows, as they are before any step or after the last cut.
    identity: str
    rows: int


class RunSetup(Struct, frozen=True):
    """The file that describes a run."""

    #: Equal identities give equal datasets.
    identity: str
    job: Job
    plugins: PluginSetup
    output: str
    cache: str
    gpus: int
    partitions: list[Partition]
    #: The partitions below this number go through their steps one partition after another.
    chained_partitions: int
    #: By source: all its rows, and those that were unreadable before any step.
    totals: dict[str, int]
    faulty: dict[str, int]
    #: The most tasks that write shards.
    shard_tasks: int
    #: The description of the dataset that the recipe extends, unless that is its own.
    extends: str | None
    accept_changes: bool
    renumber: bool
    #: Whether this is a build with `--limit`, which may lose rows and renumber freely.
    is_trial: bool
    #: Whether the cache and the output are to be left as they are.
    is_dry_run: bool


@dataclass(frozen=True)
class Run:
    """The parts of a run, each of which has its own module."""

    setup: RunSetup
    paths: RunPaths
    cache: Cache
    plugins: LoadedPlugins
    attempts: Attempts

    @property
    def job(self) -> Job:
        return self.setup.job

    @property
    def token(self) -> str:
        """The run's random name."""
        return self.paths.folder.name

    @property
    def output(self) -> Path:
        return Path(self.setup.output)

    @property
    def partitions(self) -> range:
        return range(len(self.setup.partitions))

    def load_step(self, step_index: int) -> Step:
        return self.plugins.load(Step, self.job.steps[step_index].plugin)


@lru_cache(maxsize=1)
def open_run(folder: str) -> Run:
    """Return this process's one instance of a run, which keeps models loaded between tasks."""
    paths = RunPaths(Path(folder))
    setup = files.load(paths.setup, RunSetup)
    cache = Cache(Path(setup.cache), read_only=setup.is_dry_run)
    attempts = Attempts(paths, cache, setup.job.namespaces)
    return Run(setup, paths, cache, LoadedPlugins(setup.plugins, cache), attempts)
