"""The job: a recipe with everything settled, in a form that any worker can load."""

from typing import Any

from msgspec import Struct


class Spec(Struct, frozen=True):
    """One use of a plugin."""

    name: str
    label: str
    #: JSON text.
    settings: str
    fingerprint: str = ""
    #: The kind of device, for a plugin that would use a GPU.
    device: str | None = None

    @property
    def shelf(self) -> str:
        return f"{self.name}-{self.fingerprint}"


class StepSpec(Struct, frozen=True):
    plugin: Spec
    only: dict[str, Any]
    #: The fingerprints of the statistics that it asks for. Any makes it follow a barrier.
    statistics: list[str]


class Job(Struct, frozen=True):
    """All that decides the dataset, apart from the rows."""

    name: str
    steps: list[StepSpec]
    statistics: list[Spec]
    #: By statistic: the position of the step whose own statistics it is finished with.
    owners: dict[str, int]
    writer: Spec
    checks: list[Spec]
    #: Each `Array`, as a dict.
    arrays: dict[str, dict[str, Any]]
    splits: list[str]
    #: Whether it has held-out splits, and drops their audio from train.
    drops_leaks: bool
    max_size: int
    count: int | None
    buckets: tuple[float, ...]
    #: The audio and arrays that ship, or None for all.
    fields: tuple[str, ...] | None
    float16: bool
    max_faulty: float
    provenance: dict[str, Any]
    dataset_version: int

    @property
    def shelves(self) -> list[str]:
        specs = [*(step.plugin for step in self.steps), self.writer, *self.checks]
        return list(dict.fromkeys(spec.shelf for spec in specs))

    def fixed_count(self, split: str) -> int | None:
        return self.count if split == "train" else None


class Partition(Struct, frozen=True):
    identity: str
    rows: int


class Setup(Struct, frozen=True):
    """One run of a job: where things are, and how the rows are divided."""

    job: Job
    output: str
    cache: str
    plugin_files: list[str]
    use: dict[str, str]
    sources: dict[str, Spec]
    #: The description of the dataset that the recipe extends, unless that is its own.
    extends: str | None
    accept_changes: bool
    renumber: bool
    #: A build with `--limit` owes nothing to the one before it.
    is_trial: bool
    partitions: list[Partition] = []
    totals: dict[str, int] = {}
    faulty: dict[str, int] = {}
    #: The most tasks that write shards.
    writers: int = 1
    #: Any make this a run that only hashes, for the run that follows it.
    parts_to_hash: int = 0
