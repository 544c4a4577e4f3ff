"""Finds out whether the Trainer of transformers is reading a dataset to train, or to evaluate.

The Trainer tells a dataset neither. So its loops are looked for among the callers, and transformers
itself is never imported.
"""

import inspect
import sys
from multiprocessing.context import get_spawning_popen
from typing import Any, Literal

Phase = Literal["training", "evaluation"]

#: The Trainer's methods that draw batches.
_PHASES: dict[str, Phase] = {"get_batch_samples": "training", "evaluation_loop": "evaluation"}
_TRAINER_MODULE = "transformers.trainer"


class ReadByTrainer:
    """The part of a dataset that knows what a Trainer is reading it for."""

    _phase_of_worker: Phase | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Tell a worker that is being spawned the phase. A forked one has its parent's callers."""
        if get_spawning_popen() is None:
            return vars(self)
        return vars(self) | {"_phase_of_worker": _find_phase()}

    def _find_trainer_phase(self) -> Phase | None:
        return self._phase_of_worker or _find_phase()


def _find_phase() -> Phase | None:
    """Return the phase of the nearest Trainer on the call stack, if it is drawing batches."""
    if _TRAINER_MODULE not in sys.modules:
        return None
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == _TRAINER_MODULE:
            return _PHASES.get(frame.f_code.co_name)
        frame = frame.f_back
    return None
