"""Computes statistics: a summary for each partition, and then one value for the corpus.

Statistics are due at a barrier: before a step that asks for some, and after the last step.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from speechbuild.api.statistic import Statistic, is_frozen_by_extends
from speechbuild.cache import files
from speechbuild.callbacks import swallowed_errors
from speechbuild.digests import digest_bytes, digest_of
from speechbuild.errors import BuildError
from speechbuild.job.run import Run
from speechbuild.recipe.schema import Only
from speechbuild.sources.rows import Row
from speechbuild.sources.scalars import as_json, encode_scalars
from speechbuild.steps.calling import fields_read_by
from speechbuild.steps.fields import FieldLoader, has_field, is_selected
from speechbuild.steps.finishing import finished_manifest
from speechbuild.steps.inherited import hand_on, inherited_value, load_inherited, title_of
from speechbuild.steps.leaks import copies_in
from speechbuild.steps.records import load_before, load_statistics, partition_identity
from speechbuild.steps.summaries import Total, merge_totals, summarize_rows, wrap_errors

#: By the name of the statistic.
Summaries = dict[str, Total]


def barriers(run: Run) -> list[int]:
    """Return the step indexes at which statistics are due."""
    return [index for index in range(len(run.job.steps) + 1) if _fingerprints(run, index)]


def statistics_at(run: Run, step_index: int) -> Sequence[Statistic]:
    """Return the statistics that are due at a barrier."""
    if step_index < len(run.job.steps):
        return run.load_step(step_index).statistics
    return [run.plugins.load(Statistic, spec) for spec in run.job.statistics]


def partitions_to_summarize(run: Run, step_index: int) -> range:
    """Return every partition, or none if `extends` settles each value at this barrier."""
    for statistic in statistics_at(run, step_index):
        if not is_frozen_by_extends(statistic, inherited_value(run, step_index, statistic.name)):
            return run.partitions
    return range(0)


def summaries_file(run: Run, step_index: int, partition: int) -> Path:
    """Return the file of the cache with a partition's summaries."""
    selection: object
    if step_index < len(run.job.steps):
        selection = run.job.steps[step_index].only
    else:
        selection = sorted(copies_in(run, partition))
    identity = partition_identity(run, step_index, partition)
    return _record(run, step_index, identity, _fingerprints(run, step_index), selection)


def summarize(run: Run, step_index: int, partition: int) -> None:
    """Write a partition's summary for each statistic that is due."""
    rows = _rows_to_summarize(run, step_index, partition)
    loader = FieldLoader(run, partition)
    with swallowed_errors():
        summaries = {
            statistic.name: summarize_rows(statistic, _fields_for(statistic, rows, loader))
            for statistic in statistics_at(run, step_index)
        }
    files.save(summaries_file(run, step_index, partition), summaries)


def gather(run: Run, step_index: int) -> None:
    """Merge the partitions' summaries, and write the values to the run's folder.

    A value is cached by its summary, since it may be a tokenizer that has to be trained.
    """
    statistics = statistics_at(run, step_index)
    totals: Summaries = {each.name: [] for each in statistics}
    for partition in partitions_to_summarize(run, step_index):
        part = files.load(summaries_file(run, step_index, partition), Summaries)
        for each in statistics:
            totals[each.name] = merge_totals(each, totals[each.name], part[each.name])
    values, records = {}, []
    for statistic, fingerprint in zip(statistics, _fingerprints(run, step_index), strict=True):
        total = totals.pop(statistic.name)
        with wrap_errors(statistic):
            content = digest_bytes(encode_scalars(total))
        old = inherited_value(run, step_index, statistic.name)
        given = _given_to(run, step_index, statistic)
        accepts = old is not None and run.setup.accept_changes
        record = _record(run, step_index, fingerprint, content, old, given, accepts)
        cached = files.load_if_sound(record, list[Any])
        if cached is None:
            cached = [finish_value(run, step_index, statistic, total)]
            if not run.cache.read_only:
                files.save(record, cached)
        values[statistic.name] = cached[0]
        records.append(record.name)
    files.save(run.paths.statistics(step_index), values, records)


def finish_value(run: Run, step_index: int, statistic: Statistic, total: Total) -> Any:
    """Return a statistic's value, from its summary and from the dataset in `extends`."""
    old = inherited_value(run, step_index, statistic.name)
    if is_frozen_by_extends(statistic, old):
        return old
    given = _given_to(run, step_index, statistic)
    with wrap_errors(statistic):
        new = as_json(statistic.finish(total[0], **given)) if total else None
        if old is None:
            return new
        try:
            return as_json(statistic.extend(old, new))
        except ValueError as error:
            if run.setup.accept_changes:
                return new and as_json(statistic.keep_numbers(old, new))
            raise BuildError(
                f"it cannot keep that of the dataset in `extends`: {str(error).rstrip('.')}. If "
                "this is meant, build again with --accept-changes."
            ) from None


def records_used(run: Run, step_index: int) -> Iterator[Path]:
    """Yield the files of the cache that the values at a barrier come from."""
    for partition in run.partitions:
        yield summaries_file(run, step_index, partition)
    namespace = _record(run, step_index).parent
    for name in files.load(run.paths.statistics(step_index), list[str], 1):
        yield namespace / name


def all_statistics(run: Run) -> dict[str, Any]:
    """Return every value by its title in dataset.json."""
    inherited = load_inherited(run.paths.inherited)
    values = {title: hand_on(value) for title, value in inherited.items()}
    for step_index in barriers(run):
        for name, value in load_statistics(run, step_index).items():
            values[title_of(run.job, step_index, name)] = value
    return values


def all_documents(run: Run, values: dict[str, Any]) -> dict[str, bytes]:
    """Return the files that the statistics write, given their values as dataset.json has them."""
    documents: dict[str, bytes] = {}
    for step_index in barriers(run):
        computed = load_statistics(run, step_index)
        for statistic in statistics_at(run, step_index):
            if computed[statistic.name] is not None:
                value = values[title_of(run.job, step_index, statistic.name)]
                with wrap_errors(statistic):
                    documents |= statistic.documents_of(value)
    return documents


def _rows_to_summarize(run: Run, step_index: int, partition: int) -> list[Row]:
    """Return the rows that a step applies to, or after the last step those that ship."""
    if step_index == len(run.job.steps):
        return finished_manifest(run, partition).rows
    only = Only.model_validate(run.job.steps[step_index].only)
    rows = load_before(run, step_index, partition).rows
    return [row for row in rows if is_selected(row, only)]


def _fields_for(
    statistic: Statistic, rows: list[Row], loader: FieldLoader
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the id and the fields of each row that has all that a statistic needs."""
    needed, names = statistic.reads, fields_read_by(statistic)
    for row in rows:
        if all(has_field(row, name) for name in needed):
            yield row.id, {name: loader.load(row, name, row.root_key) for name in names}


def _given_to(run: Run, step_index: int, statistic: Statistic) -> dict[str, Any]:
    """Return what `finish` is given: a step's own vocabulary gets the step's statistics."""
    if step_index < len(run.job.steps) or statistic.name not in run.job.owners:
        return {}
    return load_statistics(run, run.job.owners[statistic.name])


def _fingerprints(run: Run, step_index: int) -> list[str]:
    if step_index < len(run.job.steps):
        return run.job.steps[step_index].statistics
    return [spec.fingerprint for spec in run.job.statistics]


def _record(run: Run, step_index: int, *identity: object) -> Path:
    step = run.job.steps[min(step_index, len(run.job.steps) - 1)]
    return run.cache.record(step.plugin.namespace, digest_of(*identity), "summary")
