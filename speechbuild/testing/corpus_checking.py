"""Finds the faults in a corpus step that would make a cache give wrong results."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from speechbuild.api.corpus_step import CorpusStep, Table
from speechbuild.api.step import Outcome
from speechbuild.errors import BuildError
from speechbuild.steps.calling import fields_read_by
from speechbuild.steps.corpus import check_verdicts
from speechbuild.testing.comparing import difference


def check_corpus_step(
    new_instance: Callable[[], CorpusStep], rows: list[dict[str, Any]]
) -> list[Outcome]:
    """Return each utterance's verdict, in the order given. Raise BuildError for a fault."""
    order = sorted(range(len(rows)), key=lambda at: (rows[at]["source"], rows[at]["id"]))
    step, ordered = new_instance(), [rows[at] for at in order]
    first = list(step.process_corpus(_table_of(step, ordered)))
    list(check_verdicts(step, _table_of(step, ordered), first))
    for instance in (step, new_instance()):
        found = difference(first, list(instance.process_corpus(_table_of(step, ordered))))
        if found:
            raise BuildError(f"it is not deterministic, or keeps state between calls: row {found}")
    if step.remembers:
        names = [each.get(step.remembers) if isinstance(each, dict) else None for each in first]
        kept = step.keep_names(_table_of(step, ordered), list(names), list(names))
        if any(name not in (None, each) for name, each in zip(names, kept, strict=True)):
            raise BuildError("`keep_names` changes names that are already those of the last build")
    verdicts = dict(zip(order, first, strict=True))
    return [verdicts[at] for at in range(len(rows))]


def _table_of(step: CorpusStep, rows: list[dict[str, Any]]) -> Table:
    return Table(
        ids=[row["id"] for row in rows],
        sources=[row["source"] for row in rows],
        splits=[row["split"] for row in rows],
        durations=[row.get("duration", 0.0) for row in rows],
        columns={name: [deepcopy(row.get(name)) for row in rows] for name in fields_read_by(step)},
    )
