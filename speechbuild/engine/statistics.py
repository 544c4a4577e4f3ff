"""Computes statistics: a summary per partition, then one value for the corpus."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from speechbuild.api.statistic import Statistic, is_frozen_by_extends
from speechbuild.cache import files
from speechbuild.dataset.numbers import is_numbering
from speechbuild.digests import digest_bytes, digest_of
from speechbuild.engine.callbacks import swallowed_errors
from speechbuild.engine.inputs import Inputs, identify
from speechbuild.engine.leaks import copies_in, finished_ledger
from speechbuild.engine.rows import Row, load_ledger
from speechbuild.engine.run import Run
from speechbuild.engine.scalars import as_json, encode_scalars
from speechbuild.errors import BuildError, describe
from speechbuild.recipe.schema import Only

#: A statistic's one summary, or nothing if no utterance had its fields.
Total = list[Any]
Summaries = dict[str, Total]


def barriers(run: Run) -> list[int]:
    """The positions at which statistics are due: before some steps, and after the last."""
    return [position for position in range(len(run.job.steps) + 1) if _fingerprints(run, position)]


def statistics_at(run: Run, position: int) -> Sequence[Statistic]:
    if position < len(run.job.steps):
        return run.step(position).statistics
    return [run.plugin(Statistic, spec) for spec in run.job.statistics]


def is_inherited(run: Run, position: int) -> bool:
    """Whether `extends` settles every value, so that no utterance has to be seen."""
    return all(
        is_frozen_by_extends(each, _inherited(run, position, each.name))
        for each in statistics_at(run, position)
    )


def summaries_file(run: Run, position: int, partition: int) -> Path:
    steps = run.job.steps
    selection = steps[position].only if position < len(steps) else sorted(copies_in(run, partition))
    identity = run.identity(position, partition)
    return _record(run, position, identity, _fingerprints(run, position), selection)


def summarize(run: Run, position: int, partition: int) -> None:
    rows = _rows_to_summarize(run, position, partition)
    inputs = Inputs(run, partition)
    summaries: Summaries = {}
    with swallowed_errors():
        for statistic in statistics_at(run, position):
            needed = statistic.reads
            complete = (
                row for row in rows if all(identify(row, field) is not None for field in needed)
            )
            summaries[statistic.name] = total_of(
                statistic, complete, lambda row, field: inputs.load(row, field, row.root)
            )
    files.save(summaries_file(run, position, partition), summaries)


def _rows_to_summarize(run: Run, position: int, partition: int) -> list[Row]:
    """Return the rows that a step applies to, or after the last step those that ship."""
    if position == len(run.job.steps):
        return finished_ledger(run, partition).rows
    only = Only.model_validate(run.job.steps[position].only)
    rows = load_ledger(run.ledger(position, partition)).rows
    return [row for row in rows if only.selects(row.split, row.source)]


def total_of(statistic: Statistic, rows: Iterable[Row], load: Callable[[Row, str], Any]) -> Total:
    names = (*statistic.reads, *statistic.optional_reads)
    total: Total = []
    for row in rows:
        fields = {name: load(row, name) for name in names}
        # Not `blaming`, which would take as long as most summaries.
        try:
            summary = as_json(statistic.summarize(**fields))
            total = [statistic.merge(total[0], summary) if total else summary]
        except Exception as error:
            raise _failure(statistic, error, f" on {row.id!r}") from error
    with blaming(statistic):
        return list(as_json(total))


def merged(statistic: Statistic, left: Total, right: Total) -> Total:
    with blaming(statistic):
        return [statistic.merge(*left, *right)] if left and right else left or right


def gather(run: Run, position: int, *, remember: bool = True) -> None:
    """Values are cached by their summaries, since one may be a tokenizer that has to be trained."""
    statistics = statistics_at(run, position)
    totals: Summaries = {each.name: [] for each in statistics}
    for partition in () if is_inherited(run, position) else run.partitions:
        part = files.load(summaries_file(run, position, partition), Summaries)
        for each in statistics:
            totals[each.name] = merged(each, totals[each.name], part[each.name])
    values, records = {}, []
    for statistic, fingerprint in zip(statistics, _fingerprints(run, position), strict=True):
        total = totals.pop(statistic.name)
        with blaming(statistic):
            content = digest_bytes(encode_scalars(total))
        old = _inherited(run, position, statistic.name)
        asked = _asked(run, position, statistic)
        accepts = old is not None and run.setup.accept_changes
        record = _record(run, position, fingerprint, content, old, asked, accepts)
        if (known := files.load_if_sound(record, list[Any])) is None:
            known = [value_of(run, position, statistic, total)]
            if remember:
                files.save(record, known)
        values[statistic.name] = known[0]
        records.append(record.name)
    files.save(run.statistics_file(position), values, records)


def value_of(run: Run, position: int, statistic: Statistic, total: Total) -> Any:
    old = _inherited(run, position, statistic.name)
    if is_frozen_by_extends(statistic, old):
        return old
    asked = _asked(run, position, statistic)
    with blaming(statistic):
        new = as_json(statistic.finish(total[0], **asked)) if total else None
        try:
            return new if old is None else as_json(statistic.extend(old, new))
        except ValueError as error:
            if run.setup.accept_changes:
                return new and as_json(statistic.keep_numbers(old, new))
            raise BuildError(
                f"it cannot keep that of the dataset in `extends`: {str(error).rstrip('.')}. If "
                "this is meant, build again with --accept-changes."
            ) from None


def records(run: Run, position: int) -> Iterator[Path]:
    """The files of the cache that the values at a position come from."""
    for partition in run.partitions:
        yield summaries_file(run, position, partition)
    shelf = _record(run, position).parent
    yield from (shelf / name for name in files.load(run.statistics_file(position), list[str], 1))


def all_statistics(run: Run) -> dict[str, Any]:
    return {name: handed_on(value) for name, value in run.inherited.items()} | {
        _title(run, position, name): value
        for position in barriers(run)
        for name, value in run.statistics(position).items()
    }


def all_documents(run: Run, values: dict[str, Any]) -> dict[str, bytes]:
    """Return the files that the statistics write, given their values as dataset.json has them."""
    documents: dict[str, bytes] = {}
    for position in barriers(run):
        computed = run.statistics(position)
        for statistic in statistics_at(run, position):
            if computed[statistic.name] is not None:
                value = values[_title(run, position, statistic.name)]
                with blaming(statistic):
                    documents |= statistic.documents_of(value)
    return documents


@contextmanager
def blaming(statistic: Statistic) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _failure(statistic, error) from error


def _failure(statistic: Statistic, error: Exception, where: str = "") -> BuildError:
    return BuildError(f"the statistic {statistic.name} failed{where}: {describe(error)}")


def _title(run: Run, position: int, name: str) -> str:
    """Those that a step asked for go under its label, since they saw the corpus as it did."""
    steps = run.job.steps
    return f"{steps[position].plugin.label}.{name}" if position < len(steps) else name


def _inherited(run: Run, position: int, name: str) -> Any:
    """A step finds its old value though its label went from `text` to `text-2`, or back."""
    title, steps = _title(run, position, name), run.job.steps
    if title in run.inherited or position == len(steps):
        return run.inherited.get(title)
    alike = re.compile(rf"{re.escape(steps[position].plugin.name)}(-\d+)?\.{re.escape(name)}")
    taken = {_title(run, at, name) for at, step in enumerate(steps) if step.statistics}
    left = [
        value
        for each, value in run.inherited.items()
        if alike.fullmatch(each) and each not in taken
    ]
    return left[0] if left and all(value == left[0] for value in left) else None


def handed_on(value: Any) -> Any:
    """A numbering that this recipe does not compute may lack symbols, so no reader may apply it."""
    if not is_numbering(value):
        return value
    return {key: each for key, each in value.items() if key not in ("gives", "counts")}


def _asked(run: Run, position: int, statistic: Statistic) -> dict[str, Any]:
    """A step's own vocabulary is told what the step was told."""
    owner = run.job.owners.get(statistic.name) if position == len(run.job.steps) else None
    return {} if owner is None else run.statistics(owner)


def _fingerprints(run: Run, position: int) -> list[str]:
    if position < len(run.job.steps):
        return run.job.steps[position].statistics
    return [spec.fingerprint for spec in run.job.statistics]


def _record(run: Run, position: int, *identity: object) -> Path:
    step = run.job.steps[min(position, len(run.job.steps) - 1)]
    return run.cache.record(step.plugin.shelf, digest_of(*identity), "summary")
