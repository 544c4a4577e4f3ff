"""The job: a recipe with everything settled, in a form that any worker can load."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from speechbuild.digests import digest_of


class PluginSpec(Struct, frozen=True):
    """One use of a plugin: all that a worker needs to make the same instance."""

    name: str
    label: str
    #: JSON text.
    settings: str
    fingerprint: str = ""
    #: The kind of device, for a plugin that would use a GPU.
    device: str | None = None
    #: `module:Class`, for a step that is not registered.
    class_path: str | None = None

    @property
    def namespace(self) -> str:
        """The folder of the cache that holds its results."""
        return f"{self.name}-{self.fingerprint}"


class SpeakerSplits(Struct, frozen=True):
    """How to assign splits again, once the speakers are final."""

    shares: dict[str, float]
    #: The sources that have no `split` of their own.
    sources: list[str]
    drops_leaks: bool


class StepSpec(Struct, frozen=True):
    plugin: PluginSpec
    only: dict[str, Any]
    #: The fingerprints of the statistics that it asks for. With any, it follows a barrier.
    statistics: list[str]
    is_corpus_step: bool
    #: The temporary fields that no later step reads.
    removes: list[str]
    #: Set for the last step that writes `speaker`, where splits go by speaker.
    splits: SpeakerSplits | None


class Job(Struct, frozen=True):
    """All that decides the dataset, apart from the rows."""

    name: str
    steps: list[StepSpec]
    statistics: list[PluginSpec]
    #: By statistic: the index of the step whose own statistics it is finished with.
    owners: dict[str, int]
    writer: PluginSpec
    checks: list[PluginSpec]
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
    def namespaces(self) -> list[str]:
        specs = [*(step.plugin for step in self.steps), self.writer, *self.checks]
        return list(dict.fromkeys(spec.namespace for spec in specs))

    def fixed_count(self, split: str) -> int | None:
        """Return the number of shards that the recipe sets for a split, if it sets one."""
        return self.count if split == "train" else None

    def digest(self) -> str:
        """Return a digest that is the same in any process and any folder.

        Settings and class paths are left out, since they depend on paths. The fingerprints stand
        for them.
        """

        def bare(spec: PluginSpec) -> PluginSpec:
            return replace(spec, settings="", class_path=None)

        return digest_of(
            replace(
                self,
                steps=[replace(step, plugin=bare(step.plugin)) for step in self.steps],
                statistics=list(map(bare, self.statistics)),
                writer=bare(self.writer),
                checks=list(map(bare, self.checks)),
            )
        )
