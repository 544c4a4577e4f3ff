"""Summarises rows for a statistic, and merges summaries."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from speechbuild.api.statistic import Statistic
from speechbuild.errors import BuildError, describe
from speechbuild.sources.scalars import as_json

#: A statistic's one summary in a list, which is empty if no utterance had its fields.
Total = list[Any]


def summarize_rows(statistic: Statistic, rows: Iterable[tuple[str, dict[str, Any]]]) -> Total:
    """Return the merged summary of utterances, each given as its id and its fields."""
    total: Total = []
    for utterance_id, fields in rows:
        # Not `wrap_errors`, which would take as long as most summaries.
        try:
            summary = as_json(statistic.summarize(**fields))
            total = [statistic.merge(total[0], summary) if total else summary]
        except Exception as error:
            raise _failure(statistic, error, f" on {utterance_id!r}") from error
    with wrap_errors(statistic):
        return list(as_json(total))


def merge_totals(statistic: Statistic, left: Total, right: Total) -> Total:
    if not (left and right):
        return left or right
    with wrap_errors(statistic):
        return [statistic.merge(left[0], right[0])]


@contextmanager
def wrap_errors(statistic: Statistic) -> Iterator[None]:
    """Raise a bug in a statistic as a BuildError that names the statistic."""
    try:
        yield
    except Exception as error:
        raise _failure(statistic, error) from error


def _failure(statistic: Statistic, error: Exception, where: str = "") -> BuildError:
    return BuildError(f"the statistic {statistic.name} failed{where}: {describe(error)}")
