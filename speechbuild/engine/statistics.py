"""Computes statistics: a summary per partition, then one value for the corpus."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from speechbuild.api.statistic import Statistic
from speechbuild.cache import files
from speechbuild.digests import digest_of
from speechbuild.engine.callbacks import swallowed_errors
from speechbuild.engine.inputs import Inputs, identify
from speechbuild.engine.rows import load_ledger
from speechbuild.engine.run import Run
from speechbuild.engine.scalars import as_json
from speechbuild.errors import BuildError, describe

#: By statistic: a list of its one summary, or an empty list if no utterance had its fields.
Summaries = dict[str, list[Any]]


def barriers(run: Run) -> list[int]:
    """The positions at which statistics are due: before some steps, and after the last."""
    return [position for position in range(len(run.job.steps) + 1) if _fingerprints(run, position)]


def summaries_file(run: Run, position: int, partition: int) -> Path:
    identity = digest_of(run.identity(position, partition), _fingerprints(run, position))
    step = run.job.steps[min(position, len(run.job.steps) - 1)]
    return run.cache.record(step.plugin.shelf, identity, "summary")


def summarize(run: Run, position: int, partition: int) -> None:
    rows = load_ledger(run.ledger(position, partition)).rows
    inputs = Inputs(run, partition)
    summaries: Summaries = {}
    for statistic in _statistics(run, position):
        total: list[Any] = []
        for row in rows:
            if all(identify(row, field) is not None for field in statistic.reads):
                with swallowed_errors():
                    fields = {field: inputs.load(row, field, row.root) for field in statistic.reads}
                with _blaming(statistic, f" on {row.id!r}"):
                    total = _merged(statistic, [*total, as_json(statistic.summarize(**fields))])
        with _blaming(statistic):
            summaries[statistic.name] = as_json(total)
    files.save(summaries_file(run, position, partition), summaries)


def gather(run: Run, position: int) -> None:
    parts = [files.load(summaries_file(run, position, each), Summaries) for each in run.partitions]
    values = {}
    for statistic in _statistics(run, position):
        with _blaming(statistic):
            total = _merged(statistic, (each for part in parts for each in part[statistic.name]))
            values[statistic.name] = as_json(statistic.finish(total[0])) if total else None
    files.save(run.statistics_file(position), values)


def all_statistics(run: Run) -> dict[str, Any]:
    """Those that a step asked for go under its label, since they saw the corpus as it did."""
    prefixes = [*(f"{step.plugin.label}." for step in run.job.steps), ""]
    return {
        prefixes[position] + name: value
        for position in barriers(run)
        for name, value in run.statistics(position).items()
    }


def _fingerprints(run: Run, position: int) -> list[str]:
    if position < len(run.job.steps):
        return run.job.steps[position].statistics
    return [spec.fingerprint for spec in run.job.statistics]


def _statistics(run: Run, position: int) -> Sequence[Statistic]:
    if position < len(run.job.steps):
        return run.step(position).statistics
    return [run.plugin(Statistic, spec) for spec in run.job.statistics]


def _merged(statistic: Statistic, summaries: Iterable[Any]) -> list[Any]:
    total: list[Any] = []
    for summary in summaries:
        total = [statistic.merge(total[0], summary) if total else summary]
    return total


@contextmanager
def _blaming(statistic: Statistic, where: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = f"the statistic {statistic.name} failed{where}: {describe(error)}"
        raise BuildError(message) from error
