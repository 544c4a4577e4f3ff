"""Runs one step over one partition: look up, compute what is missing, write the next manifest."""

import gc
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from speechbuild.api.step import Drop, Outcome, has_sidecars
from speechbuild.cache import files
from speechbuild.cache.packs import Hit, PackWriter, key_prefixes
from speechbuild.cache.records import Result
from speechbuild.callbacks import swallowed_errors
from speechbuild.errors import BuildError, CacheDamage, describe, is_disk_full
from speechbuild.job.job import PluginSpec
from speechbuild.job.run import Run
from speechbuild.job.warnings import save_warning
from speechbuild.profiler import timed
from speechbuild.sources.partition_manifest import (
    PartitionManifest,
    StepCount,
    is_usable,
    load_manifest,
)
from speechbuild.steps import in_flight, records
from speechbuild.steps.advancing import apply_results
from speechbuild.steps.batches import Miss, batcher_for
from speechbuild.steps.calling import call_step, drop_if_incomplete, fields_read_by
from speechbuild.steps.fields import FieldLoader, has_field
from speechbuild.steps.lookup import StepLookup
from speechbuild.steps.results import store_outcome


class StepRunner:
    """Does the work of one task."""

    def __init__(self, run: Run, step_index: int, partition: int, device: str) -> None:
        self._started = time.monotonic()
        self._run = run
        self._step_index = step_index
        self._partition = partition
        self._device = device
        self._spec = run.job.steps[step_index].plugin
        self._step = run.load_step(step_index)
        self._statistics: dict[str, Any] = {}
        if self._step.statistics:
            self._statistics = records.load_statistics(run, step_index)
        self._loader = FieldLoader(run, partition)

    def run(self, report: Callable[[float], None]) -> None:
        """Write the partition's next manifest. `report` is told the share that is done."""
        run = self._run
        manifest = load_manifest(records.manifest_before(run, self._step_index, self._partition))
        lookup = StepLookup(run, self._step_index, self._statistics)
        keys = [lookup.key_of(row) for row in manifest.rows]
        wanted = {key: row for key, row in zip(keys, manifest.rows, strict=True) if key}
        hits = lookup.find(wanted, on_damage=run.attempts.discard)
        misses = [Miss(key, row) for key, row in wanted.items() if key not in hits]

        writer = PackWriter(run.cache.packs, self._spec.namespace, run.token)
        with writer as pack, swallowed_errors() as raise_swallowed:
            for results in self._compute(misses, pack):
                raise_swallowed()
                pack.add_all(results)
                hits |= {key: Hit(result, run.token) for key, result in results.items()}
                report(len(hits) / len(wanted))

        following = self._apply_results(manifest, [hits[key] if key else None for key in keys])
        keys_file = records.keys_file(run, self._step_index, self._partition)
        files.save(keys_file, key_prefixes(wanted).tobytes())
        # Two hosts can come to run one task, and later tasks may rest on the first one's results.
        target = records.manifest_after(run, self._step_index, self._partition)
        if not is_usable(target, run.cache.packs):
            following.save(target)
        report(1.0)

    def _compute(self, misses: list[Miss], pack: PackWriter) -> Iterator[dict[str, Result]]:
        """Yield the results of the misses by their keys, a batch at a time."""
        complete = []
        for miss in misses:
            drop = drop_if_incomplete(self._step, partial(has_field, miss.row))
            if drop:
                yield {miss.key: self._store(miss, drop, pack)}
            else:
                complete.append(miss)
        if not complete:
            return
        self._set_up()
        self._batcher = batcher_for(self._run, self._step_index, self._device)
        suspects = in_flight.load_suspects(self._run.paths, self._step_index, self._partition)
        alone = [[miss] for miss in complete if miss.row.id in suspects]
        others = [miss for miss in complete if miss.row.id not in suspects]
        for batch in chain(alone, self._batcher.batches(others, self._loader)):
            yield self._compute_or_halve(batch, pack)

    def _set_up(self) -> None:
        """Load the step's model, in the place of the GPU's other models if it does not fit."""
        try:
            with self._wrap_errors("could not start"), timed(self._spec.label, "setup"):
                self._run.plugins.set_up(self._spec, self._device)
        except BuildError as error:
            failure = _Failure.of(error)
            if not self._can_make_room(failure):
                raise
        else:
            return
        self._make_room(failure)
        self._set_up()

    def _can_make_room(self, failure: "_Failure") -> bool:
        return failure.may_be_memory and self._device != "cpu" and bool(self._other_models())

    def _other_models(self) -> set[PluginSpec]:
        return self._run.plugins.gpu_steps() - {self._spec}

    def _make_room(self, failure: "_Failure") -> None:
        self._run.plugins.unload(self._other_models())
        save_warning(
            self._run.paths,
            f"the step {self._spec.label} raised {failure.kind.__name__}, as when memory runs "
            "out. It went on once the GPU's other models were unloaded.",
        )

    def _compute_or_halve(self, batch: list[Miss], pack: PackWriter) -> dict[str, Result]:
        """Compute a batch. Halve one that raises, to fit memory or find the utterance at fault."""
        failure = None
        try:
            return self._compute_batch(batch, pack)
        except Drop as drop:
            if len(batch) == 1:
                return {batch[0].key: self._store(batch[0], drop, pack)}
        except BuildError as error:
            failure = _Failure.of(error)
            if len(batch) == 1 and not self._can_make_room(failure):
                raise
        if failure and self._can_make_room(failure):
            self._make_room(failure)
            return self._compute_or_halve(batch, pack)
        if failure:
            gc.collect()
        half = len(batch) // 2
        results = self._compute_or_halve(batch[:half], pack)
        results |= self._compute_or_halve(batch[half:], pack)
        if failure:
            self._learn_from(failure, batch)
        return results

    def _learn_from(self, failure: "_Failure", batch: list[Miss]) -> None:
        """Use smaller batches after one whose halves went through, or raise the step's bug."""
        if not failure.may_be_memory:
            raise BuildError(failure.message)
        self._batcher.shrink_below(batch)
        save_warning(
            self._run.paths,
            f"the step {self._spec.label} raised {failure.kind.__name__} on a batch, as when "
            "memory runs out. It went on with smaller batches.",
        )

    def _compute_batch(self, batch: list[Miss], pack: PackWriter) -> dict[str, Result]:
        """Store each outcome as it comes, so a step that yields them never holds a whole batch.

        No result counts until the step has finished, since it may yet find its input changed.
        """
        with (
            in_flight.working_on([miss.row.id for miss in batch]),
            timed(self._spec.label, "steps"),
            closing(self._outcomes(batch)) as outcomes,
        ):
            return {
                miss.key: self._store(miss, outcome, pack)
                for miss, outcome in zip(batch, outcomes, strict=True)
            }

    def _outcomes(self, batch: list[Miss]) -> Generator[Outcome]:
        with timed("cache"):
            arguments = {
                field: [self._loader.load(row, field, key) for key, row in batch]
                for field in fields_read_by(self._step)
            }
        if has_sidecars(self._step):
            arguments["sidecar"] = [self._loader.sidecar(row, self._spec.label) for _, row in batch]
        with self._wrap_errors(f"failed on {', '.join(repr(miss.row.id) for miss in batch)}"):
            yield from call_step(self._step, len(batch), arguments, self._statistics)

    def _store(self, miss: Miss, outcome: Outcome, pack: PackWriter) -> Result:
        with self._wrap_errors(f"failed on {miss.row.id!r}"), timed("cache"):
            encode = partial(self._loader.as_flac, miss.row)
            return store_outcome(self._step, miss.row, outcome, pack, encode)

    @contextmanager
    def _wrap_errors(self, what: str) -> Iterator[None]:
        """Raise a bug in the step as a BuildError that names the step."""
        try:
            yield
        except (Drop, CacheDamage):
            raise
        except Exception as error:
            if is_disk_full(error) and error.filename:
                raise
            raise BuildError(f"the step {self._spec.label} {what}: {describe(error)}") from error

    def _apply_results(
        self, manifest: PartitionManifest, hits: list[Hit | None]
    ) -> PartitionManifest:
        """Return the next manifest, given a hit for each row that the step applies to."""
        results = (hit.result if hit else None for hit in hits)
        after = apply_results(self._run.job.steps[self._step_index], manifest, results)
        # By run, not by task: equal utterances share a result, whichever worker came first.
        runs = [hit.run for hit in hits if hit]
        count = StepCount(
            seen=len(runs),
            computed=runs.count(self._run.token),
            run=self._run.token,
            microseconds=after.microseconds(),
            seconds=time.monotonic() - self._started,
            met=[row.id for row in manifest.rows if self._step.names_id(row.id)],
        )
        after.step_counts.append(count)
        return after


class _Failure(NamedTuple):
    """What is kept of an error. The error's own frames hold the step's tensors."""

    message: str
    #: The type of what the step raised.
    kind: type

    @classmethod
    def of(cls, error: BuildError) -> "_Failure":
        return cls(str(error), type(error.__cause__))

    @property
    def may_be_memory(self) -> bool:
        # torch reports a lack of memory as a RuntimeError, and on the CPU as a plain one.
        return issubclass(self.kind, MemoryError | RuntimeError)
