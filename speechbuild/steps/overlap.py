"""Keeps a GPU busy: while a step works on one batch, a thread stores the last and loads the next.

The two threads go in rounds, and meet at the end of each. So nothing runs in the background while
the caller has a batch, and the in-flight record holds every utterance that is being worked on.
"""

from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any

import numpy as np

from speechbuild.api.step import Array, Outcome, Step
from speechbuild.audio import Audio
from speechbuild.profiler import timed
from speechbuild.steps import in_flight
from speechbuild.steps.batches import Miss

#: Takes a batch, and what the stage before made of it.
Stage = Callable[[list[Miss], Any], Any]


class Work:
    """A batch on its way through the stages. An error waits here until the batch's turn."""

    def __init__(self, batch: list[Miss]) -> None:
        self.batch = batch
        self._value: Any = None
        self._errors: list[Exception] = []

    @property
    def has_failed(self) -> bool:
        return bool(self._errors)

    def advance(self, stage: Stage) -> None:
        """Take the batch through one more stage, unless an earlier one failed."""
        if self.has_failed:
            return
        value, self._value = self._value, None
        try:
            self._value = stage(self.batch, value)
        except Exception as error:
            self._errors.append(error)

    def result(self) -> Any:
        """Return what the last stage made, or raise the error and let go of its frames."""
        if self.has_failed:
            raise self._errors.pop()
        return self._value


def overlap(
    batches: Iterator[list[Miss]], load: Stage, infer: Stage, store: Stage
) -> Generator[Work]:
    """Yield each batch in order, once it is stored or has failed. `infer` runs on this thread."""
    to_infer: list[Work] = []
    to_store: list[Work] = []
    with ThreadPoolExecutor(1) as thread:
        while True:
            batch = next(batches, None)
            to_load = [Work(batch)] if batch else []
            in_hand = [*to_infer, *to_store, *to_load]
            if not in_hand:
                return
            with in_flight.working_on([miss.row.id for work in in_hand for miss in work.batch]):
                futures = [thread.submit(work.advance, store) for work in to_store]
                futures += [thread.submit(work.advance, load) for work in to_load]
                for work in to_infer:
                    work.advance(infer)
                with timed("cache"):
                    for future in futures:
                        future.result()
            # A failure is dealt with before the step sees another batch.
            finished = [*to_store, *(work for work in to_infer if work.has_failed)]
            to_store = [work for work in to_infer if not work.has_failed]
            to_infer = to_load
            yield from finished


class CannotCopy(Exception):
    """An outcome has to be stored before its step goes on."""


def copy_outcome(step: Step, outcome: Outcome) -> Outcome:
    """Return a copy to store later, since a step may use its buffers again. Raise CannotCopy."""
    arrays = {field.name for field in step.writes if isinstance(field, Array)}

    def copy_field(name: str, value: Any) -> Any:
        # A deep copy of a tensor that is a slice would copy the whole batch.
        if name in arrays and not isinstance(value, Audio):
            return np.asarray(value).copy()
        return deepcopy(value)

    try:
        if isinstance(outcome, Mapping):
            return {name: copy_field(name, value) for name, value in outcome.items()}
        return deepcopy(outcome)
    except Exception as error:
        raise CannotCopy from error
