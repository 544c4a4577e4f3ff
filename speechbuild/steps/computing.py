"""Computes the results that the cache lacks, and decides what an error in a step leads to."""

import gc
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, cast

from speechbuild.api.step import Drop, Outcome, has_sidecars, is_batched
from speechbuild.cache.packs import PackWriter
from speechbuild.cache.records import Result
from speechbuild.errors import BuildError, CacheDamage, describe, is_disk_full
from speechbuild.job.job import PluginSpec
from speechbuild.job.run import Run
from speechbuild.job.warnings import save_warning
from speechbuild.profiler import timed
from speechbuild.steps import in_flight
from speechbuild.steps.batches import Miss, batcher_for
from speechbuild.steps.calling import Arguments, call_step, drop_if_incomplete, fields_read_by
from speechbuild.steps.fields import FieldLoader, has_field
from speechbuild.steps.overlap import CannotCopy, Work, copy_outcome, overlap
from speechbuild.steps.results import store_outcome

#: By their keys.
Results = dict[str, Result]


class Computer:
    """Runs one step on the misses of one partition."""

    def __init__(
        self, run: Run, step_index: int, partition: int, device: str, statistics: dict[str, Any]
    ) -> None:
        self._run = run
        self._step_index = step_index
        self._partition = partition
        self._device = device
        self._statistics = statistics
        self._spec = run.job.steps[step_index].plugin
        self._step = run.load_step(step_index)
        self._loader = FieldLoader(run, partition)

    def compute(self, misses: list[Miss], pack: PackWriter) -> Generator[Results]:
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
        batches = chain(alone, self._batcher.batches(others, self._loader))
        if self._may_overlap() and not suspects:
            yield from self._compute_overlapped(batches, pack)
        else:
            for batch in batches:
                yield self._compute_or_halve(batch, pack)

    def _may_overlap(self) -> bool:
        """Return whether this is a GPU's worker, with batches that it can decode ahead."""
        return (
            self._device != "cpu"
            and in_flight.is_recording()
            and is_batched(self._step)
            and "recording" not in fields_read_by(self._step)
        )

    def _compute_overlapped(
        self, batches: Iterator[list[Miss]], pack: PackWriter
    ) -> Iterator[Results]:
        def infer(batch: list[Miss], arguments: Arguments) -> list[Outcome]:
            with (
                timed(self._spec.label, "steps"),
                closing(self._call(batch, arguments)) as outcomes,
            ):
                return [copy_outcome(self._step, outcome) for outcome in outcomes]

        def results_of(work: Work) -> Results:
            with suppress(CannotCopy):
                return cast(Results, work.result())
            return self._compute_batch(work.batch, pack)

        store = partial(self._store_all, pack=pack)
        with closing(overlap(batches, lambda batch, _: self._load(batch), infer, store)) as done:
            for work in done:
                yield self._compute_or_halve(work.batch, pack, partial(results_of, work))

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

    def _compute_or_halve(
        self, batch: list[Miss], pack: PackWriter, first_try: Callable[[], Results] | None = None
    ) -> Results:
        """Compute a batch. Halve one that raises, to fit memory or find the utterance at fault."""
        failure = None
        try:
            return first_try() if first_try else self._compute_batch(batch, pack)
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

    def _compute_batch(self, batch: list[Miss], pack: PackWriter) -> Results:
        """Store each outcome as it comes, so a step that yields them never holds a whole batch.

        No result counts until the step has finished, since it may yet find its input changed.
        """
        with (
            in_flight.working_on([miss.row.id for miss in batch]),
            timed(self._spec.label, "steps"),
            closing(self._call(batch, self._load(batch))) as outcomes,
        ):
            return self._store_all(batch, outcomes, pack)

    def _load(self, batch: list[Miss]) -> Arguments:
        with timed("cache"):
            arguments = {
                field: [self._loader.load(row, field, key) for key, row in batch]
                for field in fields_read_by(self._step)
            }
        if has_sidecars(self._step):
            arguments["sidecar"] = [self._loader.sidecar(row, self._spec.label) for _, row in batch]
        return arguments

    def _call(self, batch: list[Miss], arguments: Arguments) -> Generator[Outcome]:
        with self._wrap_errors(f"failed on {', '.join(repr(miss.row.id) for miss in batch)}"):
            yield from call_step(self._step, len(batch), arguments, self._statistics)

    def _store_all(
        self, batch: list[Miss], outcomes: Iterable[Outcome], pack: PackWriter
    ) -> Results:
        return {
            miss.key: self._store(miss, outcome, pack)
            for miss, outcome in zip(batch, outcomes, strict=True)
        }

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
