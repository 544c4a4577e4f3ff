"""Runs one step over one partition: look up, compute what is missing, write the next ledger."""

import gc
import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain, islice

from speechbuild.api.step import Drop, Outcome, has_sidecars, is_batched
from speechbuild.cache import files
from speechbuild.cache.files import CacheDamage
from speechbuild.cache.packs import Hit, PackWriter, key_prefixes
from speechbuild.cache.records import Refusal, Result
from speechbuild.engine import slates
from speechbuild.engine.batches import Miss, batches, padded_seconds
from speechbuild.engine.callbacks import swallowed_errors
from speechbuild.engine.inputs import Inputs, identify
from speechbuild.engine.keys import StepKeys, updated
from speechbuild.engine.outcomes import store_outcome
from speechbuild.engine.rows import Dropped, Ledger, Tally, is_usable, load_ledger
from speechbuild.engine.run import Run
from speechbuild.errors import BuildError, describe, is_disk_full, is_out_of_memory
from speechbuild.timesheet import spending


class StepRunner:
    def __init__(self, run: Run, position: int, partition: int, device: str) -> None:
        self._started = time.monotonic()
        self._run = run
        self._position = position
        self._partition = partition
        self._device = device
        self._spec = run.job.steps[position].plugin
        self._step = run.step(position)
        self._statistics = run.statistics(position) if self._step.statistics else {}
        self._keys = StepKeys(run, position, self._statistics)
        self._inputs = Inputs(run, partition)

    def run(self, report: Callable[[float], None]) -> None:
        """`report` is told the share of the work that is done."""
        run = self._run
        ledger = load_ledger(run.ledger(self._position, self._partition))
        keys = [self._keys.of(row) for row in ledger.rows]
        wanted = {key: row for key, row in zip(keys, ledger.rows, strict=True) if key}
        hits = run.cache.packs.find(self._spec.shelf, wanted, on_damage=run.discard)
        misses = [Miss(key, row) for key, row in wanted.items() if key not in hits]
        writer = PackWriter(run.cache.packs, self._spec.shelf, run.token)
        with writer as pack, swallowed_errors() as raise_swallowed:
            for results in self._compute(misses, pack):
                raise_swallowed()
                pack.add_all(results)
                hits |= {key: Hit(result, run.token) for key, result in results.items()}
                report(len(hits) / len(wanted))
        following = self._advance(ledger, [hits[key] if key else None for key in keys])
        files.save(run.keys_file(self._position, self._partition), key_prefixes(wanted).tobytes())
        # Two hosts can come to run one task, and later tasks may rest on the first one's results.
        if not is_usable(
            target := run.ledger(self._position + 1, self._partition), run.cache.packs
        ):
            following.save(target)
        report(1.0)

    def _compute(self, misses: list[Miss], pack: PackWriter) -> Iterator[dict[str, Result]]:
        complete = []
        for miss in misses:
            if absent := [name for name in self._step.reads if identify(miss.row, name) is None]:
                refusal = Refusal("missing_field", f"it has no {absent[0]!r}", False)
                yield {miss.key: Result(refusal=refusal)}
            else:
                complete.append(miss)
        if complete:
            with self._blaming("could not start"), spending(self._spec.label, "setup"):
                self._run.set_up(self._position, self._device)
        suspects = slates.suspects(self._run, self._position, self._partition)
        alone = [[miss] for miss in complete if miss.row.id in suspects]
        others = [miss for miss in complete if miss.row.id not in suspects]
        together = batches(self._step, others, self._inputs, self._device, self._too_large)
        for batch in chain(alone, together):
            yield self._results(batch, pack)

    def _too_large(self) -> float:
        return self._run.too_large.get(self._position, math.inf)

    def _results(self, batch: list[Miss], pack: PackWriter) -> dict[str, Result]:
        """A batch that raises is halved, to fit in memory or to find the utterance at fault.

        Each outcome is stored as it comes, so a step that yields them never holds a whole batch.
        None counts until the step has finished, since it may yet find its input changed.
        """
        ids = [miss.row.id for miss in batch]
        failure = None
        try:
            with (
                slates.working_on(ids),
                spending(self._spec.label, "steps"),
                closing(self._outcomes(batch)) as outcomes,
            ):
                return {
                    miss.key: self._store(miss, outcome, pack)
                    for miss, outcome in zip(batch, outcomes, strict=True)
                }
        except Drop as drop:
            if len(batch) == 1:
                return {batch[0].key: self._store(batch[0], drop, pack)}
        except BuildError as error:
            if len(batch) == 1:
                raise
            if is_out_of_memory(error.__cause__):
                self._run.too_large[self._position] = min(self._too_large(), padded_seconds(batch))
            else:
                failure = error
        if self._position in self._run.too_large:
            # The frames of the attempt may be in a cycle, and hold its tensors.
            gc.collect()
        half = len(batch) // 2
        results = self._results(batch[:half], pack) | self._results(batch[half:], pack)
        if failure:
            raise failure
        return results

    def _outcomes(self, batch: list[Miss]) -> Generator[Outcome]:
        with spending("cache"):
            arguments = {
                field: [self._inputs.load(row, field, key) for key, row in batch]
                for field in self._keys.fields
            }
        if has_sidecars(self._step):
            arguments["sidecar"] = [self._inputs.sidecar(row, self._spec.label) for _, row in batch]
        with self._blaming(f"failed on {', '.join(repr(miss.row.id) for miss in batch)}"):
            if not is_batched(self._step):
                single = {field: values[0] for field, values in arguments.items()}
                yield self._step.process(**single, **self._statistics)
                return
            outcomes, count = iter(self._step.process_batch(**arguments, **self._statistics)), 0
            for outcome in islice(outcomes, len(batch)):
                count += 1
                yield outcome
            if (count := count + sum(1 for _ in outcomes)) != len(batch):
                raise BuildError(f"it returned {count} results for a batch of {len(batch)}")

    def _store(self, miss: Miss, outcome: Outcome, pack: PackWriter) -> Result:
        with self._blaming(f"failed on {miss.row.id!r}"), spending("cache"):
            encode = partial(self._inputs.as_flac, miss.row)
            return store_outcome(self._step, miss.row, outcome, pack, encode)

    @contextmanager
    def _blaming(self, what: str) -> Iterator[None]:
        try:
            yield
        except (Drop, CacheDamage):
            raise
        except Exception as error:
            if is_disk_full(error) and error.filename:
                raise
            raise BuildError(f"the step {self._spec.label} {what}: {describe(error)}") from error

    def _advance(self, ledger: Ledger, hits: list[Hit | None]) -> Ledger:
        rows, dropped = [], list(ledger.dropped)
        for row, hit in zip(ledger.rows, hits, strict=True):
            if hit is None:
                rows.append(row)
            elif refusal := hit.result.refusal:
                dropped.append(Dropped(row.id, row.source, row.root, self._spec.label, refusal))
            else:
                rows.extend(updated(row, output) for output in hit.result.outputs)
        # By run, not by task: equal utterances share a result, whichever worker came first.
        runs = [hit.run for hit in hits if hit]
        left = sum(round(row.duration * 1e6) for row in rows if "audio" in row.blobs)
        seconds = time.monotonic() - self._started
        met = [row.id for row in ledger.rows if self._step.names_id(row.id)]
        tally = Tally(len(runs), runs.count(self._run.token), self._run.token, left, seconds, met)
        return Ledger(rows, dropped, [*ledger.tallies, tally])
