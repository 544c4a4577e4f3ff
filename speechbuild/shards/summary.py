"""The dataset summary: the drops, and the work of each step."""

from collections import Counter
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from speechbuild.cache import files
from speechbuild.digests import number_of
from speechbuild.drops import (
    INCOMPLETE,
    DropRecord,
    all_dropped_error,
    drop_order,
    refuse_faulty_sources,
    refuse_missing_field,
)
from speechbuild.job.run import Run
from speechbuild.sources.partition_manifest import StepCount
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

    def add_counts(self, counts: list[StepCount]) -> None:
        """Add what each step did to a partition."""
        for total, count in zip(self.steps, counts, strict=True):
            total.add(count, self._run.token)

    def add_dropped(self, dropped: list[DropRecord], origins: dict[str, str]) -> None:
        """Add a partition's drops. `origins` has the file and the line of each of its rows."""
        self.dropped += (replace(drop, origin=origins[drop.root_key]) for drop in dropped)
        steps = {step.label: step for step in self.steps}
        for drop in dropped:
            # The pieces of one row count once.
            if drop.faulty and number_of(drop.root_key) not in self.unreadable:
                self.unreadable.add(number_of(drop.root_key))
                self._faulty[drop.source] += 1
            if drop.reason in INCOMPLETE and drop.step in steps:
                steps[drop.step].incomplete.append(number_of(drop.root_key))

    def close(self, sources_kept: Collection[str]) -> None:
        """Put the drops in a stable order, and raise BuildError if too much was lost."""
        self.dropped.sort(key=drop_order)
        run = self._run
        for step_index in corpus_steps(run):
            self.steps[step_index].add_corpus_outcome(load_outcome(run, step_index))
        refuse_faulty_sources(run.setup.totals, self._faulty, run.job.max_faulty, self.dropped)
        if not sources_kept:
            raise all_dropped_error(self.dropped)
        stages = [*(step.label for step in self.steps), "shards", "splits", "review"]
        for source in run.setup.totals:
            if source not in sources_kept:
                refuse_missing_field(source, self.dropped, stages)
