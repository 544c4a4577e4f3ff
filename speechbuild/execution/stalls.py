"""Says where a step is when it has been on the same utterances for long."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from speechbuild.execution.deaths import describe_work
from speechbuild.execution.graph import StepTask
from speechbuild.execution.process import WorkerProcess
from speechbuild.execution.task import BuildTask

#: Until the first message. Each further one comes after twice as long.
FIRST_WAIT_SECONDS = 30.0
#: The same, up to the last cut, where one utterance may be hours of audio.
_FIRST_WAIT_ON_A_RECORDING = 3600.0
_SECONDS_BETWEEN_LOOKS = 0.5


@dataclass
class _Sighting:
    task: BuildTask
    ids: list[str]
    since: float
    patience: float


class Stalls:
    """Watches the workers' in-flight records."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._sightings: dict[WorkerProcess, _Sighting] = {}
        self._looked_at = 0.0

    def watch(self, workers: list[WorkerProcess]) -> None:
        """Warn of each worker that has had the same utterances for too long."""
        now = time.monotonic()
        if now - self._looked_at < _SECONDS_BETWEEN_LOOKS:
            return
        self._looked_at = now
        earlier, self._sightings = self._sightings, {}
        for worker in workers:
            task = worker.task
            if not isinstance(task, StepTask):
                continue
            ids, seen = worker.current_ids(), earlier.get(worker)
            if seen is None or (seen.task, seen.ids) != (task, ids):
                seen = _Sighting(task, ids, now, _first_wait(task))
            if now - seen.since > seen.patience:
                self._warn(
                    f"for {now - seen.since:.0f} s a worker has been {describe_work(task, ids)}"
                )
                seen.patience *= 2
            self._sightings[worker] = seen


def _first_wait(task: StepTask) -> float:
    if task.step_index < (task.context.job.repartition_at or 0):
        return _FIRST_WAIT_ON_A_RECORDING
    return FIRST_WAIT_SECONDS
