"""Runs a corpus step: one task decides on every row, and then each partition takes its verdicts.

The verdicts are cached by the content of the step's table. A partition's next manifest is named by
its own verdicts, so later steps have no work in a partition whose verdicts stay the same.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np
from msgspec import Raw, Struct

from speechbuild.api.corpus_step import CorpusStep, Table, Verdict
from speechbuild.cache import files
from speechbuild.cache.records import Output, Result
from speechbuild.callbacks import swallowed_errors
from speechbuild.digests import canonical_json, digest_bytes
from speechbuild.drops import DropRecord
from speechbuild.errors import BuildError, CacheDamage, describe
from speechbuild.job.job import PluginSpec
from speechbuild.job.run import Run
from speechbuild.profiler import timed
from speechbuild.recipe.schema import Only
from speechbuild.sources.partition_manifest import StepCount, is_usable
from speechbuild.sources.rows import Row
from speechbuild.sources.scalars import printable
from speechbuild.steps import records
from speechbuild.steps.advancing import apply_results
from speechbuild.steps.calling import drop_if_incomplete
from speechbuild.steps.corpus_table import GatheredTable, gather_table
from speechbuild.steps.fields import has_field, is_selected
from speechbuild.steps.results import as_scalar, result_of_verdict

#: Given a field, yields the source, the id and the value of each sample of the earlier datasets.
OldValues = Callable[[str], Iterable[tuple[str, str, Any]]]

_decode_result = msgspec.json.Decoder(Result).decode


class CorpusOutcome(Struct, frozen=True):
    """What a corpus step did in this run."""

    table_digest: str
    #: Whether the cache lacked the verdicts.
    was_computed: bool
    seconds: float
    warnings: list[str]
    #: Whether a name is that of an earlier dataset, and not the one that a first build gives.
    kept_names: bool


class _Verdicts(Struct):
    #: An encoded `Result` for each row of the table.
    results: list[Raw]
    warnings: list[str]


def corpus_steps(run: Run) -> list[int]:
    """Return the indexes of the corpus steps."""
    return [index for index, step in enumerate(run.job.steps) if step.is_corpus_step]


def run_corpus_step(run: Run, step_index: int, old_values: OldValues) -> None:
    """Gather a corpus step's table from the partitions' manifests, and decide on it."""

    def rows_of(partition: int) -> list[Row]:
        return records.load_before(run, step_index, partition).rows

    decide(run, step_index, gather_table(run, step_index, rows_of), old_values)


def is_cached(run: Run, step_index: int, gathered: GatheredTable) -> bool:
    """Return whether the cache has a step's verdicts on a table."""
    return files.load_if_sound(_record(run, step_index, gathered.digest), _Verdicts) is not None


def decide(run: Run, step_index: int, gathered: GatheredTable, old_values: OldValues) -> None:
    """Look up or compute the verdicts, and write each partition's to the run's folder."""
    started, spec = time.monotonic(), run.job.steps[step_index].plugin
    step, table = cast(CorpusStep, run.load_step(step_index)), gathered.table
    record = _record(run, step_index, gathered.digest)
    cached = files.load_if_sound(record, _Verdicts)
    verdicts = cached or _compute(run, spec, step, table)
    if not (cached or run.cache.read_only):
        files.save(record, verdicts)
    kept_names = False
    if step.remembers and not run.setup.renumber:
        old = _in_table_order(table, old_values(step.remembers))
        with _wrap_errors(spec.label):
            kept_names = _keep_names(step, step.remembers, table, old, verdicts.results)
    _save_by_partition(run, step_index, gathered, verdicts.results)
    seconds = time.monotonic() - started
    outcome = CorpusOutcome(gathered.digest, not cached, seconds, verdicts.warnings, kept_names)
    files.save(run.paths.corpus_outcome(step_index), outcome)


def check_verdicts(step: CorpusStep, table: Table, verdicts: Iterable[Verdict]) -> Iterator[Result]:
    """Yield the result for each verdict. Raise BuildError unless each row has a valid one."""
    count = 0
    for count, verdict in enumerate(verdicts, 1):
        if count > len(table):
            raise BuildError(f"it returned more verdicts than the table's {len(table)} rows")
        try:
            result = result_of_verdict(step, table, count - 1, verdict)
        except BuildError as error:
            raise BuildError(f"for {table.ids[count - 1]!r}, {error}") from None
        yield result
    if count < len(table):
        raise BuildError(f"it returned {count} verdicts for the table's {len(table)} rows")


def load_outcome(run: Run, step_index: int) -> CorpusOutcome:
    return files.load(run.paths.corpus_outcome(step_index), CorpusOutcome)


def given_names(run: Run) -> dict[str, list[tuple[str, str, Any]]]:
    """Return the source, the id and the value that steps gave each row, by remembered field."""
    given: dict[str, list[tuple[str, str, Any]]] = {}
    for step_index in corpus_steps(run):
        field = cast(CorpusStep, run.load_step(step_index)).remembers
        if field is None:
            continue
        values = given.setdefault(field, [])
        for partition in run.partitions:
            for source, name, result in _load_verdicts(run, step_index, partition):
                values += [(source, name, each.scalars.get(field)) for each in result.outputs]
    return given


def _load_verdicts(run: Run, step_index: int, partition: int) -> list[tuple[str, str, Result]]:
    return files.load(run.paths.verdicts(step_index, partition), list[tuple[str, str, Result]], 1)


def verdicts_record(run: Run, step_index: int) -> Path:
    """Return the file of the cache that a step's verdicts come from."""
    return _record(run, step_index, load_outcome(run, step_index).table_digest)


def results_for(run: Run, step_index: int, partition: int, rows: list[Row]) -> list[Result | None]:
    """Return the result for each of a partition's rows, or None if `only` leaves the row out."""
    step, spec = run.load_step(step_index), run.job.steps[step_index]
    only = Only.model_validate(spec.only)
    saved = _load_verdicts(run, step_index, partition)
    verdicts = {(source, name): result for source, name, result in saved}

    def result_for(row: Row) -> Result:
        drop = drop_if_incomplete(step, partial(has_field, row))
        if drop:
            return Result(drop=DropRecord(drop.reason, drop.detail))
        if (row.source, row.id) not in verdicts:
            raise BuildError(f"{row.id!r} reached {spec.plugin.label} too late. Build again.")
        return verdicts[row.source, row.id]

    return [result_for(row) if is_selected(row, only) else None for row in rows]


def apply_verdicts(run: Run, step_index: int, partition: int) -> None:
    """Write a partition's manifest after a corpus step."""
    manifest = records.load_before(run, step_index, partition)
    results = results_for(run, step_index, partition, manifest.rows)
    after = apply_results(run.job.steps[step_index], manifest, results)
    step, seen = run.load_step(step_index), len(results) - results.count(None)
    met = [row.id for row in manifest.rows if step.names_id(row.id)]
    after.step_counts.append(StepCount(seen, 0, run.token, after.microseconds(), met=met))
    # It has no packs, so it uses no keys.
    files.save(records.keys_file(run, step_index, partition), b"")
    target = records.manifest_after(run, step_index, partition)
    if not is_usable(target, run.cache.packs):
        after.save(target)


def _record(run: Run, step_index: int, table_digest: str) -> Path:
    return run.cache.record(run.job.steps[step_index].plugin.namespace, table_digest, "verdicts")


def _compute(run: Run, spec: PluginSpec, step: CorpusStep, table: Table) -> _Verdicts:
    if not len(table):
        return _Verdicts([], [])
    with _wrap_errors(spec.label), swallowed_errors():
        with timed(spec.label, "setup"):
            run.plugins.set_up(spec, "cpu")
        with timed(spec.label, "steps"):
            results = check_verdicts(step, table, step.process_corpus(table))
            encoded = [Raw(canonical_json(result)) for result in results]
    return _Verdicts(encoded, [printable(str(warning)) for warning in table.warnings])


def _in_table_order(table: Table, values: Iterable[tuple[str, str, Any]]) -> list[Any]:
    known = {(source, name): value for source, name, value in values}
    return [known.get(key) for key in zip(table.sources, table.ids, strict=True)]


def _keep_names(
    step: CorpusStep, field: str, table: Table, old: list[Any], results: list[Raw]
) -> bool:
    """Put the names that the step keeps into its results, and return whether any differs."""
    if all(value is None for value in old):
        return False
    outputs = (_decode_result(each).outputs for each in results)
    new = [own[0].scalars.get(field) if own else None for own in outputs]
    kept, has_changed = step.keep_names(table, old, list(new)), False
    for number, (fresh, value) in enumerate(zip(new, kept, strict=True)):
        if fresh is not None and value != fresh:
            (output,) = _decode_result(results[number]).outputs
            scalars = output.scalars | {field: as_scalar(field, value)}
            results[number] = Raw(canonical_json(Result([Output(scalars=scalars)])))
            has_changed = True
    return has_changed


def _save_by_partition(
    run: Run, step_index: int, gathered: GatheredTable, results: list[Raw]
) -> None:
    table = gathered.table
    for partition in run.partitions:
        numbers = np.flatnonzero(gathered.partitions == partition).tolist()
        own = canonical_json([(table.sources[at], table.ids[at], results[at]) for at in numbers])
        files.save(run.paths.verdicts(step_index, partition), digest_bytes(own), own)


@contextmanager
def _wrap_errors(label: str) -> Iterator[None]:
    """Raise a bug in the step as a BuildError that names the step."""
    try:
        yield
    except CacheDamage:
        raise
    except Exception as error:
        raise BuildError(f"the step {label} failed: {describe(error)}") from error
