"""Counts each step's work, by following every row through the cache as a build would.

Where a result is missing, the fields that it would write become unknown. A later step that reads
one may or may not find its result, so it gets bounds. One that reads none is looked up as usual.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from speechbuild.api.step import written_names
from speechbuild.cache.files import CacheDamage, load_if_sound
from speechbuild.engine import statistics
from speechbuild.engine.inputs import Inputs
from speechbuild.engine.keys import StepKeys, updated
from speechbuild.engine.rows import Ledger, is_usable, load_ledger
from speechbuild.engine.run import Run
from speechbuild.forecast.prospects import Previewer, Prospect


@dataclass
class Work:
    """Utterances, for a step, or shards."""

    at_least: int = 0
    #: None where there is no telling.
    at_most: int | None = 0
    #: Found in the cache, though an earlier step may yet drop the utterance.
    cached: int = 0

    def add(self, *, sure: bool) -> None:
        self.at_least += sure
        if self.at_most is not None:
            self.at_most += 1


class Walk:
    def __init__(self, run: Run, *, previews: bool) -> None:
        """With `previews`, the steps that are cheap to run are run, to see what they drop."""
        self._run, self._previews = run, previews
        self.steps = [Work() for _ in run.job.steps]
        #: Whether the number of utterances is itself unknown.
        self.is_open_ended = False
        self._reach = self._settle_statistics()
        #: The steps that are known to make several utterances of one.
        self._multiplying = {
            position
            for position in range(len(self.steps))
            if run.step(position).makes_pieces or "recording" in written_names(run.step(position))
        }

    def finished_rows(self) -> Iterator[list[Prospect]]:
        """Yield each partition's rows that may ship. The counts are complete after the last."""
        for partition in self._run.partitions:
            ledger = self._last_ledger(partition)
            for work, tally in zip(self.steps, ledger.tallies, strict=False):
                work.cached += tally.seen
            prospects, inputs = list(map(Prospect, ledger.rows)), Inputs(self._run, partition)
            for position in range(len(ledger.tallies), len(self.steps)):
                prospects = list(self._through(position, prospects, inputs))
            yield prospects
        awaited = [each for each in self._multiplying if self.steps[each].at_most != 0]
        if awaited:
            self.is_open_ended = True
            for later in self.steps[min(awaited) + 1 :]:
                later.at_most = None

    def _settle_statistics(self) -> int:
        """Gather those that need no new summary. Gives the first step that lacks its own."""
        run = self._run
        for position in range(len(self.steps)):
            if not run.job.steps[position].statistics:
                continue
            partitions = () if statistics.is_inherited(run, position) else run.partitions
            files = (statistics.summaries_file(run, position, each) for each in partitions)
            if not all(load_if_sound(file, statistics.Summaries) is not None for file in files):
                return position
            statistics.gather(run, position, remember=False)
        return len(self.steps)

    def _last_ledger(self, partition: int) -> Ledger:
        run = self._run
        for position in range(self._reach, 0, -1):
            if is_usable(file := run.ledger(position, partition), run.cache.packs):
                try:
                    return load_ledger(file)
                except CacheDamage:
                    continue
        return load_ledger(run.ledger(0, partition))

    def _through(
        self, position: int, prospects: list[Prospect], inputs: Inputs
    ) -> Iterator[Prospect]:
        run, work = self._run, self.steps[position]
        step = run.step(position)
        blind = bool(step.statistics) and position >= self._reach
        asked = run.statistics(position) if step.statistics and not blind else {}
        step_keys = StepKeys(run, position, asked)
        written = frozenset(written_names(step))
        if "audio" in written:
            written |= {"duration", "sample_rate"}
        keys = [step_keys.of(each.row) for each in prospects]
        shelf = run.job.steps[position].plugin.shelf
        hits = {} if blind else run.cache.packs.find(shelf, set(filter(None, keys)))
        previews = self._previews and step.runs_in_plan and not blind
        previewer = Previewer(run, position, asked, inputs) if previews else None
        for before, key in zip(prospects, keys, strict=True):
            row, unknown, pending, *_ = before
            known = not blind and unknown.isdisjoint(step_keys.fields)
            if key is None:
                yield before
            elif known and (hit := hits.get(key)):
                work.cached += 1
                if len(hit.result.outputs) > 1:
                    self._multiplying.add(position)
                for output in hit.result.outputs:
                    yield before.without(written)._replace(
                        row=updated(row, output), unknown=unknown - written
                    )
            else:
                work.add(sure=known and not pending)
                after = before.without(written)._replace(unknown=unknown | written, pending=True)
                yield previewer.preview(before, after, key) if previewer else after
