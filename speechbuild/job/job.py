"""The job: a recipe with everything settled, in a form that any worker can load."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from speechbuild.digests import digest_of
from speechbuild.job.review import ReviewPoint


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

    def without_paths(self) -> "PluginSpec":
        """Return the spec without what may depend on a folder. The fingerprint stands for that."""
        return replace(self, settings="", class_path=None)


class LateSplits(Struct, frozen=True):
    """How to assign splits again, once the speakers or the cuts are final."""

    #: "speaker" or "recording".
    follows: str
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
    #: Whether it writes `recording`.
    cuts: bool
    #: The temporary fields that no later step reads.
    removes: list[str]
    #: Set for the last step that writes the field which the splits follow.
    splits: LateSplits | None
    #: The scores of the steps before it, which go into its drops.
    earlier_scores: list[str]
    #: Whether it reads one of them, so that a clip which it drops may be worth hearing.
    reads_scores: bool
    #: What decisions can do after it.
    review: ReviewPoint

    def without_paths(self) -> "StepSpec":
        return replace(self, plugin=self.plugin.without_paths())


class ScoreSpec(Struct, frozen=True):
    #: "higher" or "lower".
    better: str
    #: The limits that steps set on it.
    bounds: list[float]
    #: Its place among the recipe's scores, since stored JSON has its keys in alphabetical order.
    place: int


class Job(Struct, frozen=True):
    """All that decides the dataset, apart from the rows."""

    name: str
    steps: list[StepSpec]
    #: What decisions can do before the first step.
    review_start: ReviewPoint
    #: Each rename or merge of speakers in the decisions, as the old and the new name.
    renames: list[tuple[str, str]]
    statistics: list[PluginSpec]
    #: By statistic: the index of the step whose own statistics it is finished with.
    owners: dict[str, int]
    writer: PluginSpec
    checks: list[PluginSpec]
    #: Each `Array`, as a dict.
    arrays: dict[str, dict[str, Any]]
    scores: dict[str, ScoreSpec]
    splits: list[str]
    #: Whether it has held-out splits, and drops their audio from train.
    drops_leaks: bool
    max_size: int
    count: int | None
    buckets: tuple[float, ...]
    #: The audio and arrays that ship, or None for all.
    fields: tuple[str, ...] | None
    float16: bool
    #: Whether a shard has a file for each field.
    by_field: bool
    max_faulty: float
    provenance: dict[str, Any]
    dataset_version: int

    @property
    def namespaces(self) -> list[str]:
        specs = [*(step.plugin for step in self.steps), self.writer, *self.checks]
        return list(dict.fromkeys(spec.namespace for spec in specs))

    @property
    def repartition_at(self) -> int | None:
        """The index of the step that follows the last cut, where rows are partitioned again."""
        followers = [index + 1 for index, step in enumerate(self.steps[:-1]) if step.cuts]
        return max(followers, default=None)

    def fixed_count(self, split: str) -> int | None:
        """Return the number of shards that the recipe sets for a split, if it sets one."""
        return self.count if split == "train" else None

    def digest(self) -> str:
        """Return a digest that is the same in any process and any folder."""
        return digest_of(
            replace(
                self,
                steps=[step.without_paths() for step in self.steps],
                statistics=[spec.without_paths() for spec in self.statistics],
                writer=self.writer.without_paths(),
                checks=[spec.without_paths() for spec in self.checks],
            )
        )
