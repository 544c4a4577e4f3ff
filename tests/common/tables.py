"""Tables for corpus steps, made without a build."""

from collections.abc import Mapping, Sequence
from typing import Any

from speechbuild import CorpusStep, Table


def table_for(
    step: CorpusStep, columns: Mapping[str, Sequence[Any]], splits: Sequence[str] = ()
) -> Table:
    """Return a table with these columns, and None in the others that the step reads."""
    count = len(next(iter(columns.values())))
    return Table(
        ids=columns.get("id") or [f"{row:07d}" for row in range(count)],
        sources=["corpus"] * count,
        splits=splits or ["train"] * count,
        durations=columns.get("duration") or [0.0] * count,
        columns={name: [None] * count for name in step.optional_reads} | dict(columns),
    )
