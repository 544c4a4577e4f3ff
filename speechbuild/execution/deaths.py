"""Decides whether a dead worker's task is tried again."""

import signal
from collections import defaultdict
from collections.abc import Callable

from speechbuild.execution.graph import StepTask, Verdicts
from speechbuild.execution.task import BuildTask
from speechbuild.job.warnings import save_warning
from speechbuild.steps import in_flight

# Deaths on different utterances point at the machine, which gets a few chances.
_MAX_DEATHS_PER_TASK = 4
_IDS_SHOWN = 3


class Deaths:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        #: For each task: what was being worked on each time, or None if it had not begun.
        self._earlier: dict[BuildTask, list[list[str] | None]] = defaultdict(list)

    def add(self, task: BuildTask, ids: list[str] | None, status: int) -> str | None:
        """Record a death. Return why not to try again, or None if the task should be retried."""
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        death = f"a worker died ({cause}) {describe_work(task, ids)}"
        earlier = self._earlier[task]
        is_repeat = any(_is_same_work(ids, each) for each in earlier)
        if is_repeat or len(earlier) + 1 >= _MAX_DEATHS_PER_TASK:
            failure = f"{death}, also when it was tried again."
            if status == -signal.SIGKILL:
                failure += " If memory ran out, use fewer --workers."
            return failure
        earlier.append(ids)
        if ids and isinstance(task, StepTask):
            in_flight.add_suspects(task.paths, task.step_index, task.partition, ids)
        message = f"{death}, and was replaced"
        save_warning(task.paths, message)
        self._warn(message)
        return None


def describe_work(task: BuildTask, ids: list[str] | None) -> str:
    """Return where a worker is, as in "in the step trim, on 'a'"."""
    if ids is None:
        return "outside any task"
    if not isinstance(task, StepTask | Verdicts):
        return f"in the task {task.task_family}"
    place = f"in the step {task.context.job.steps[task.step_index].plugin.label}"
    if not ids:
        return place
    place += f", on {', '.join(map(repr, ids[:_IDS_SHOWN]))}"
    if len(ids) > _IDS_SHOWN:
        place += f" and {len(ids) - _IDS_SHOWN} more"
    return place


def _is_same_work(ids: list[str] | None, earlier: list[str] | None) -> bool:
    """Return whether two deaths were both in the task, and on the same utterance or on none."""
    if ids is None or earlier is None:
        return False
    return ids == earlier or not set(ids).isdisjoint(earlier)
