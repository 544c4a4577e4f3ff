"""The dataset summary: the fields, the drops and the work, from one pass over the finished rows."""

from collections import Counter, defaultdict
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from speechbuild.cache import files
from speechbuild.cache.records import Blob
from speechbuild.digests import number_of
from speechbuild.drops import (
    INCOMPLETE,
    DropRecord,
    all_dropped_error,
    drop_order,
    refuse_faulty_sources,
    refuse_missing_field,
)
from speechbuild.errors import BuildError
from speechbuild.job.run import Run
from speechbuild.job.warnings import save_warning
from speechbuild.shards.samples import shipped_blobs, shipped_dtype
from speechbuild.sources.locations import load_locations
from speechbuild.sources.partition_manifest import PartitionManifest, StepCount
from speechbuild.sources.rows import Row
from speechbuild.steps.corpus import CorpusOutcome, corpus_steps, load_outcome


class StepTotal(Struct):
    """What one step did to the whole corpus."""

    label: str
    computed: int = 0
    reused: int = 0
    #: The audio that is left after it.
    microseconds: int = 0
    #: What it took in this run, over all workers.
    seconds: float = 0.0
    #: The ids that reached it, of those that it names.
    met: list[str] = []
    #: The keys of the rows that it dropped for an absent or blank value.
    incomplete: list[int] = []

    def add(self, count: StepCount, run_token: str) -> None:
        """Add one partition. Its work counts as reused unless this run did it."""
        computed = 0
        if count.run == run_token:
            computed = count.computed
            self.seconds += count.seconds
        self.computed += computed
        self.reused += count.seen - computed
        self.microseconds += count.microseconds
        self.met += count.met

    def add_corpus_outcome(self, outcome: CorpusOutcome) -> None:
        """Count a corpus step's work, which is on all of its rows or on none."""
        self.seconds += outcome.seconds
        if outcome.was_computed:
            self.computed, self.reused = self.reused, 0


class DatasetSummary:
    """Takes in one partition at a time."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.dropped = files.load(run.paths.rejected, list[DropRecord])
        self.steps = [StepTotal(step.plugin.label) for step in run.job.steps]
        #: The keys of the rows that a step found faulty.
        self.unreadable: set[int] = set()
        self._faulty = Counter(run.setup.faulty)
        self._kept: Counter[str] = Counter()
        self._types: dict[str, set[str]] = defaultdict(set)
        #: By field: its first blob, and the id of that row.
        self._blobs: dict[str, tuple[Blob, str]] = {}
        self._uneven: set[str] = set()
        self._sample_rates: dict[str, set[int]] = defaultdict(set)

    def add(self, manifest: PartitionManifest, partition: int) -> None:
        """Add a finished partition."""
        for total, count in zip(self.steps, manifest.step_counts, strict=True):
            total.add(count, self._run.token)
        for row in manifest.rows:
            self._add_row(row)
        if manifest.dropped:
            self._add_dropped(manifest.dropped, load_locations(self._run.paths, partition).origins)

    def close(self) -> None:
        """Put the drops in a stable order, and raise BuildError if too much was lost."""
        self.dropped.sort(key=drop_order)
        run = self._run
        for step_index in corpus_steps(run):
            self.steps[step_index].add_corpus_outcome(load_outcome(run, step_index))
        refuse_faulty_sources(run.setup.totals, self._faulty, run.job.max_faulty, self.dropped)
        if not self._kept:
            raise all_dropped_error(self.dropped)
        stages = [*(step.label for step in self.steps), "shards", "splits", "review"]
        for source in run.setup.totals:
            if not self._kept[source]:
                refuse_missing_field(source, self.dropped, stages)

    def columns(self) -> dict[str, str]:
        """Return a type for each scalar field that holds all its values."""
        return {name: common_type(types) for name, types in sorted(self._types.items())}

    def fields(self) -> dict[str, dict[str, Any]]:
        """Return the description of each audio and array field."""
        fields, optional_keys = {}, ("hop_length", "aligned", "vocabulary")
        for name, (blob, _) in sorted(self._blobs.items()):
            rates = self._sample_rates.get(name)
            if rates:
                rate = min(rates) if len(rates) == 1 else None
                fields[name] = {"dtype": blob.dtype, "time_axis": 0, "rate": rate, "pad": 0}
            else:
                array = self._run.job.arrays[name]
                fields[name] = {
                    "dtype": shipped_dtype(blob, self._run.job),
                    **{key: array[key] for key in ("time_axis", "rate", "pad")},
                    **{key: array[key] for key in optional_keys if array[key]},
                }
        return fields

    def _add_row(self, row: Row) -> None:
        self._kept[row.source] += 1
        for name, value in row.scalars.items():
            self._types[name].add(type_of(value))
        for name, blob in shipped_blobs(row, self._run.job).items():
            first, first_id = self._blobs.setdefault(name, (blob, row.id))
            if blob.dtype != first.dtype:
                raise BuildError(
                    f"the field {name!r} is {first.dtype} for {first_id!r} but {blob.dtype} for "
                    f"{row.id!r}. Its step should always return one dtype."
                )
            if blob.shape != first.shape:
                self._compare_shapes(name, first.shape, blob.shape)
            if blob.sample_rate:
                self._sample_rates[name].add(blob.sample_rate)

    def _compare_shapes(self, name: str, first: tuple[int, ...], other: tuple[int, ...]) -> None:
        """Warn once if the frames of an array with a steady rate differ in width."""
        array = self._run.job.arrays.get(name)
        if name in self._uneven or not array or not (array["rate"] or array["hop_length"]):
            return
        axis = (array["time_axis"] or 0) % max(len(first), 1)
        if (*first[:axis], *first[axis + 1 :]) != (*other[:axis], *other[axis + 1 :]):
            self._uneven.add(name)
            save_warning(
                self._run.paths,
                f"the frames of {name!r} differ in shape: it is both {first} and {other}",
            )

    def _add_dropped(self, dropped: list[DropRecord], origins: dict[str, str]) -> None:
        self.dropped += (replace(drop, origin=origins[drop.root_key]) for drop in dropped)
        steps = {step.label: step for step in self.steps}
        for drop in dropped:
            # The pieces of one row count once.
            if drop.faulty and number_of(drop.root_key) not in self.unreadable:
                self.unreadable.add(number_of(drop.root_key))
                self._faulty[drop.source] += 1
            if drop.reason in INCOMPLETE and drop.step in steps:
                steps[drop.step].incomplete.append(number_of(drop.root_key))


def type_of(value: Any) -> str:
    """Return the name of the type of a column that has this value."""
    if type(value) is int and not -(2**63) <= value < 2**63:
        return "json"
    names = {type(None): "null", bool: "bool", int: "int64", float: "float64", str: "string"}
    return names.get(type(value), "json")


def common_type(types: set[str]) -> str:
    """Return the type of a column that has values of all these types."""
    present = types - {"null"} or {"string"}
    if present == {"int64", "float64"}:
        return "float64"
    return min(present) if len(present) == 1 else "json"
