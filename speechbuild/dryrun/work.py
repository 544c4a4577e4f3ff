"""Counts each step's work, by following every row through the cache as a build would.

Where a result is missing, the fields that it would write become unknown. A later step that reads
one may or may not find its result, so it gets bounds. One that reads none is looked up as usual.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from speechbuild.api.step import written_names
from speechbuild.cache.files import load_if_sound
from speechbuild.dryrun.predicted_rows import PredictedRow, Previewer
from speechbuild.errors import CacheDamage
from speechbuild.job.run import Run
from speechbuild.sources.partition_manifest import PartitionManifest, is_usable, load_manifest
from speechbuild.steps import statistics
from speechbuild.steps.calling import fields_read_by
from speechbuild.steps.fields import FieldLoader
from speechbuild.steps.lookup import StepLookup
from speechbuild.steps.records import load_statistics, manifest_before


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


class WorkCounter:
    """Follows rows through the steps, and fills in `steps` on the way."""

    def __init__(self, run: Run, *, previews: bool) -> None:
        """With `previews`, the steps that are cheap to run are run, to see what they drop."""
        self._run, self._previews = run, previews
        self.steps = [Work() for _ in run.job.steps]
        #: Whether the number of utterances is itself unknown.
        self.is_open_ended = False
        #: The steps before this one have any statistics that they ask for.
        self._reach = self._settle_statistics()
        #: The steps that are known to make several utterances of one.
        self._multiplying = {
            step_index
            for step_index in range(len(self.steps))
            if run.load_step(step_index).makes_pieces
            or "recording" in written_names(run.load_step(step_index))
        }

    def finished_rows(self) -> Iterator[list[PredictedRow]]:
        """Yield each partition's rows that may ship. The counts are complete after the last."""
        for partition in self._run.partitions:
            manifest = self._last_manifest(partition)
            for work, count in zip(self.steps, manifest.step_counts, strict=False):
                work.cached += count.seen
            rows, loader = list(map(PredictedRow, manifest.rows)), FieldLoader(self._run, partition)
            for step_index in range(len(manifest.step_counts), len(self.steps)):
                rows = list(self._through(step_index, rows, loader))
            yield rows
        awaited = [each for each in self._multiplying if self.steps[each].at_most != 0]
        if awaited:
            self.is_open_ended = True
            for later in self.steps[min(awaited) + 1 :]:
                later.at_most = None

    def _settle_statistics(self) -> int:
        """Gather the statistics that need no new summary. Return the first step that lacks any."""
        run = self._run
        for step_index in range(len(self.steps)):
            if not run.job.steps[step_index].statistics:
                continue
            partitions = statistics.partitions_to_summarize(run, step_index)
            files = (statistics.summaries_file(run, step_index, each) for each in partitions)
            if not all(load_if_sound(file, statistics.Summaries) is not None for file in files):
                return step_index
            statistics.gather(run, step_index)
        return len(self.steps)

    def _last_manifest(self, partition: int) -> PartitionManifest:
        run = self._run
        for step_index in range(self._reach, 0, -1):
            file = manifest_before(run, step_index, partition)
            if is_usable(file, run.cache.packs):
                try:
                    return load_manifest(file)
                except CacheDamage:
                    continue
        return load_manifest(run.paths.first_manifest(partition))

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
            is_surely_selected = predicted.unknown.isdisjoint(lookup.only.columns)
            if key is None:
                yield predicted
            elif not is_surely_selected:
                work.add(sure=False)
                yield predicted.awaiting(written)
            elif is_key_known and key in hits:
                work.cached += 1
                outputs = hits[key].result.outputs
                if len(outputs) > 1:
                    self._multiplying.add(step_index)
                yield from (predicted.with_result(output, written) for output in outputs)
            else:
                work.add(sure=is_key_known and not predicted.is_pending)
                after = predicted.awaiting(written)
                yield previewer.preview(predicted, after, key) if previewer else after


def _key_unless_left_out(lookup: StepLookup, predicted: PredictedRow) -> str | None:
    """Return a row's key, or None if `only` is sure to leave the row out."""
    if predicted.unknown.isdisjoint(lookup.only.columns):
        return lookup.key_of(predicted.row)
    return lookup.key_if_selected(predicted.row)
