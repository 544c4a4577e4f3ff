"""Calls a step. A build, a dry run and the test kit all do so here."""

from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from speechbuild.api.plugin import Plugin
from speechbuild.api.step import Drop, Outcome, Step, is_batched
from speechbuild.errors import BuildError

#: For each field that a step reads, a list with a value for each utterance.
Arguments = Mapping[str, list[Any]]


def fields_read_by(plugin: Plugin) -> list[str]:
    """Return the fields that a plugin needs, and then those that it can do without."""
    return [*plugin.reads, *plugin.optional_reads]


def drop_if_incomplete(step: Step, has_field: Callable[[str], bool]) -> Drop | None:
    """Return the drop for an utterance that lacks a field which the step needs."""
    for name in step.reads:
        if not has_field(name):
            return Drop("missing_field", f"it has no {name!r}")
    return None


def call_step(
    step: Step, count: int, arguments: Arguments, statistics: Mapping[str, Any]
) -> Generator[Outcome]:
    """Yield the outcome of each of `count` utterances, as the step gives it.

    A step that is not batched takes one utterance. A Drop that is raised for a lone utterance is
    its outcome. One that is raised for several is passed on, and the caller must divide the batch.
    """
    if count > 1:
        yield from _call_batched(step, count, arguments, statistics)
        return
    try:
        if is_batched(step):
            [outcome] = _call_batched(step, 1, arguments, statistics)
        else:
            fields = {name: values[0] for name, values in arguments.items()}
            outcome = step.process(**fields, **statistics)
    except Drop as drop:
        outcome = drop
    yield outcome


def _call_batched(
    step: Step, count: int, arguments: Arguments, statistics: Mapping[str, Any]
) -> Iterator[Outcome]:
    returned = 0
    for outcome in step.process_batch(**arguments, **statistics):
        returned += 1
        if returned <= count:
            yield outcome
    if returned != count:
        raise BuildError(f"it returned {returned} results for a batch of {count}")
