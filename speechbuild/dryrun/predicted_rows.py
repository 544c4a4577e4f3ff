"""A row part of the way through a dry run, and previews of the steps that are cheap to run."""

from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from speechbuild.api.step import Drop, Outcome
from speechbuild.cache.records import Result
from speechbuild.drops import DropRecord
from speechbuild.job.review import ReviewPoint
from speechbuild.job.run import Run
from speechbuild.sources.reviewed_rows import overruling
from speechbuild.sources.rows import Row
from speechbuild.steps.calling import call_step, drop_if_incomplete, fields_read_by
from speechbuild.steps.fields import FieldLoader
from speechbuild.steps.lookup import apply_output


class PredictedRow(NamedTuple):
    row: Row
    #: The fields whose results are not in the cache.
    unknown: frozenset[str] = frozenset()
    #: Whether it awaits a result, which might drop it.
    is_pending: bool = False
    #: The values that a preview gave for unknown fields.
    previewed: Mapping[str, Any] = MappingProxyType({})
    #: Whether a preview dropped it.
    is_dropped: bool = False

    def knows(self, fields: Iterable[str]) -> bool:
        """Return whether the cache or a preview has a value for each of these fields."""
        return all(name in self.previewed or name not in self.unknown for name in fields)

    def after(
        self, result: Result, written: frozenset[str], point: ReviewPoint
    ) -> Iterator["PredictedRow"]:
        """Yield what is left of the row after a step whose result is in the cache."""
        kept = overruling(self.row, point, result.drop)
        if kept:
            yield self._replace(row=kept)
        for output in result.outputs:
            yield self._replace(
                row=apply_output(self.row, output),
                unknown=self.unknown - written,
                previewed=self._previewed_but(written),
            )

    def awaiting(self, written: frozenset[str]) -> "PredictedRow":
        """Return the row after a step that has yet to compute these fields."""
        if not written.isdisjoint(("audio", "recording")):
            written = written.union(self.row.timed)
        return self._replace(
            unknown=self.unknown | written, is_pending=True, previewed=self._previewed_but(written)
        )

    def _previewed_but(self, fields: frozenset[str]) -> dict[str, Any]:
        return {name: value for name, value in self.previewed.items() if name not in fields}


class Previewer:
    """Runs a step in memory. Nothing is stored, and the counts of work take no notice."""

    def __init__(
        self, run: Run, step_index: int, statistics: dict[str, Any], loader: FieldLoader
    ) -> None:
        self._plugins = run.plugins
        self._spec = run.job.steps[step_index].plugin
        self._point = run.job.steps[step_index].review
        self._step = run.load_step(step_index)
        self._statistics = statistics
        self._loader = loader

    def preview(self, before: PredictedRow, after: PredictedRow, key: str) -> PredictedRow:
        """Return `after` with what the step makes of `before`, as far as that can be told."""
        if before.is_dropped or not before.knows(fields_read_by(self._step)):
            return after
        try:
            outcome = self._outcome(before, key)
        except Exception:
            # The build reports it, with the utterance.
            return after
        if isinstance(outcome, Mapping):
            return after._replace(previewed={**after.previewed, **outcome})
        if not isinstance(outcome, Drop):
            return after
        drop = DropRecord(outcome.reason, outcome.detail, outcome.faulty)
        return after._replace(is_dropped=not overruling(before.row, self._point, drop))

    def _outcome(self, predicted: PredictedRow, key: str) -> Outcome:
        arguments = {}
        for name in fields_read_by(self._step):
            if name in predicted.previewed:
                arguments[name] = [predicted.previewed[name]]
            else:
                arguments[name] = [self._loader.load(predicted.row, name, key)]
        drop = drop_if_incomplete(self._step, lambda name: arguments[name][0] is not None)
        if drop:
            return drop
        self._plugins.set_up(self._spec, "cpu")
        return next(call_step(self._step, 1, arguments, self._statistics))
