"""Counts each step's work, by following every row through the cache as a build would.

Where a result is missing, the fields that it would write become unknown. A later step that reads
one may or may not find its result, so it gets bounds. One that reads none is looked up as usual.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from speechbuild.api.step import written_names
from speechbuild.cache.files import load_if_sound
from speechbuild.dryrun.predicted_rows import PredictedRow, Previewer
from speechbuild.errors import BuildError, CacheDamage
from speechbuild.job.run import Run
from speechbuild.publish.previous import old_values
from speechbuild.recipe.schema import Only
from speechbuild.sources.partition_manifest import PartitionManifest, is_usable, load_manifest
from speechbuild.sources.rows import Row
from speechbuild.steps import corpus, repartitioning, statistics
from speechbuild.steps.advancing import drop_after_splitting, finish_row
from speechbuild.steps.calling import fields_read_by
from speechbuild.steps.corpus_table import gather_table
from speechbuild.steps.fields import FieldLoader, is_selected
from speechbuild.steps.lookup import StepLookup
from speechbuild.steps.records import load_before, load_statistics, manifest_after, manifest_before


@dataclass
class Work:
    """Utterances, for a step, or shards."""

    at_least: int = 0
    #: None where there is no telling.
    at_most: int | None = 0
    #: Found in the cache, though an earlier step may yet drop the utterance.
    cached: int = 0

    def add(self, *, sure: bool) -> None:
        """Count one item that may be computed, or that is sure to be."""
        self.at_least += sure
        if self.at_most is not None:
            self.at_most += 1


class _ResultAwaited(Exception):
    """A corpus step's table has a row whose earlier results are not all in the cache."""


class WorkCounter:
    """Follows rows through the steps, and fills in `steps` on the way."""

    def __init__(self, run: Run, *, previews: bool) -> None:
        """With `previews`, the steps that are cheap to run are run, to see what they drop."""
        self._run, self._previews = run, previews
        self.steps = [Work() for _ in run.job.steps]
        #: Whether the number of utterances is itself unknown.
        self.is_open_ended = False
        #: Whether some row's split awaits its speaker or its cut.
        self.has_unknown_splits = False
        #: The steps that are known to make several utterances of one.
        self._multiplying = {
            step_index
            for step_index in range(len(self.steps))
            if run.load_step(step_index).makes_pieces
            or "recording" in written_names(run.load_step(step_index))
        }
        #: The steps before this one have the statistics or the verdicts that they need.
        self._reach = 0
        #: Whether that step is a corpus step whose whole table is in the cache.
        self._is_table_known = False
        #: The last point at which manifests and summaries can be named. Where the pieces cannot be
        #: partitioned as in a build, they are followed within their recordings' partitions.
        self._last_named = len(self.steps)
        while self._reach < len(self.steps) and self._settle(self._reach):
            self._reach += 1
        # To settle a corpus step is to follow rows, which must not be counted twice.
        self.steps = [Work() for _ in run.job.steps]

    def finished_rows(self) -> Iterator[list[PredictedRow]]:
        """Yield each partition's rows that may ship. The counts are complete after the last."""
        for partition in self._run.partitions:
            yield self._rows_before(len(self.steps), partition)
        for step_index in corpus.corpus_steps(self._run):
            if step_index < self._reach and corpus.load_outcome(self._run, step_index).was_computed:
                seen = self.steps[step_index].cached
                self.steps[step_index] = Work(at_least=seen, at_most=seen)
        awaited = [each for each in self._multiplying if self.steps[each].at_most != 0]
        if awaited:
            self.is_open_ended = True
            for later in self.steps[min(awaited) + 1 :]:
                later.at_most = None

    def _rows_before(self, end: int, partition: int) -> list[PredictedRow]:
        """Return a partition's rows as they reach a step, and count the work up to there."""
        manifest = self._last_manifest(partition)
        for work, count in zip(self.steps, manifest.step_counts, strict=False):
            work.cached += count.seen
        rows, loader = list(map(PredictedRow, manifest.rows)), FieldLoader(self._run, partition)
        for step_index in range(len(manifest.step_counts), end):
            if self._run.job.steps[step_index].is_corpus_step:
                after = self._through_corpus_step(step_index, partition, rows)
            else:
                after = self._through(step_index, rows, loader)
            rows = list(self._finished(step_index, after))
        return rows

    def _settle(self, step_index: int) -> bool:
        """Get what a step needs from the whole corpus, and return False if that is costly."""
        step = self._run.job.steps[step_index]
        if step_index == self._run.job.repartition_at and not self._repartition(step_index):
            self._last_named = step_index - 1
        if step.statistics:
            return self._settle_statistics(step_index)
        if step.is_corpus_step:
            return self._settle_verdicts(step_index)
        return True

    def _repartition(self, step_index: int) -> bool:
        """Partition the pieces as a build would if all are cached, and return whether it did."""
        run = self._run
        manifests = (manifest_after(run, step_index - 1, each) for each in run.partitions)
        if not all(is_usable(manifest, run.cache.packs) for manifest in manifests):
            return False
        try:
            repartitioning.repartition(run, step_index)
        except CacheDamage:
            return False
        return True

    def _settle_statistics(self, step_index: int) -> bool:
        """Gather a step's statistics if they need no new summary, and return whether it did."""
        run = self._run
        partitions = statistics.partitions_to_summarize(run, step_index)
        if partitions and step_index > self._last_named:
            return False
        files = (statistics.summaries_file(run, step_index, each) for each in partitions)
        if not all(load_if_sound(file, statistics.Summaries) is not None for file in files):
            return False
        statistics.gather(run, step_index)
        return True

    def _settle_verdicts(self, step_index: int) -> bool:
        """Get a corpus step's verdicts if they are cached or cheap, and return whether it did."""
        run = self._run

        def rows_of(partition: int) -> list[Row]:
            rows = self._rows_before(step_index, partition)
            if any(each.is_pending for each in rows):
                raise _ResultAwaited
            return [each.row for each in rows]

        try:
            table = gather_table(run, step_index, rows_of)
            self._is_table_known = True
            if not (
                run.load_step(step_index).runs_in_plan or corpus.is_cached(run, step_index, table)
            ):
                return False
            corpus.decide(run, step_index, table, partial(old_values, run))
        except (_ResultAwaited, BuildError, CacheDamage):
            # The build reports a step's bug, and mends the cache.
            return False
        self._is_table_known = False
        return True

    def _last_manifest(self, partition: int) -> PartitionManifest:
        run = self._run
        for step_index in range(min(self._reach, self._last_named), 0, -1):
            file = manifest_before(run, step_index, partition)
            if is_usable(file, run.cache.packs):
                try:
                    return load_manifest(file)
                except CacheDamage:
                    continue
        return load_before(run, 0, partition)

    def _through_corpus_step(
        self, step_index: int, partition: int, rows: list[PredictedRow]
    ) -> Iterator[PredictedRow]:
        """Yield the rows as they leave a corpus step, and count its work."""
        run, work = self._run, self.steps[step_index]
        written = frozenset(written_names(run.load_step(step_index)))
        if step_index < self._reach:
            results = corpus.results_for(run, step_index, partition, [each.row for each in rows])
            for predicted, result in zip(rows, results, strict=True):
                if result is None:
                    yield predicted
                else:
                    work.cached += 1
                    yield from predicted.after(result, written, run.job.steps[step_index].review)
            return
        only = Only.model_validate(run.job.steps[step_index].only)
        for predicted in rows:
            if predicted.unknown.isdisjoint(only.fields) and not is_selected(predicted.row, only):
                yield predicted
            else:
                work.add(sure=step_index == self._reach and self._is_table_known)
                yield predicted.awaiting(written)

    def _finished(self, step_index: int, rows: Iterator[PredictedRow]) -> Iterator[PredictedRow]:
        """Yield the rows without their used-up fields, and in their final splits."""
        step = self._run.job.steps[step_index]
        for predicted in rows:
            if step.splits and step.splits.follows in predicted.unknown:
                self.has_unknown_splits = True
                yield predicted._replace(unknown=predicted.unknown | {"split"})
            else:
                row = finish_row(step, predicted.row)
                if not drop_after_splitting(step, row):
                    yield predicted._replace(row=row)

    def _through(
        self, step_index: int, rows: list[PredictedRow], loader: FieldLoader
    ) -> Iterator[PredictedRow]:
        """Yield the rows as they leave a step, and count its work."""
        run, work = self._run, self.steps[step_index]
        step = run.load_step(step_index)
        lacks_statistics = bool(step.statistics) and step_index >= self._reach
        values = {}
        if step.statistics and not lacks_statistics:
            values = load_statistics(run, step_index)
        read, written = fields_read_by(step), frozenset(written_names(step))
        if "audio" in written:
            written |= {"duration", "sample_rate"}
        lookup = StepLookup(run, step_index, values)
        keys = [_key_unless_left_out(lookup, each) for each in rows]
        hits = {} if lacks_statistics else lookup.find(keys)
        previewer = None
        if self._previews and step.runs_in_plan and not lacks_statistics:
            previewer = Previewer(run, step_index, values, loader)

        for predicted, key in zip(rows, keys, strict=True):
            is_key_known = not lacks_statistics and predicted.unknown.isdisjoint(read)
            is_surely_selected = predicted.unknown.isdisjoint(lookup.only.fields)
            if key is None:
                yield predicted
            elif not is_surely_selected:
                work.add(sure=False)
                yield predicted.awaiting(written)
            elif is_key_known and key in hits:
                work.cached += 1
                result = hits[key].result
                if len(result.outputs) > 1:
                    self._multiplying.add(step_index)
                yield from predicted.after(result, written, run.job.steps[step_index].review)
            else:
                work.add(sure=is_key_known and not predicted.is_pending)
                after = predicted.awaiting(written)
                yield previewer.preview(predicted, after, key) if previewer else after


def _key_unless_left_out(lookup: StepLookup, predicted: PredictedRow) -> str | None:
    """Return a row's key, or None if `only` is sure to leave the row out."""
    if predicted.unknown.isdisjoint(lookup.only.fields):
        return lookup.key_of(predicted.row)
    return lookup.key_if_selected(predicted.row)
