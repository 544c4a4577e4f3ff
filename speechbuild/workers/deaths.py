"""Decides whether a dead worker's task is tried again."""

import signal
from collections import defaultdict
from collections.abc import Callable

from speechbuild import graph
from speechbuild.engine import slates

# Deaths on different utterances point at the machine, which gets a few chances.
_MAX_DEATHS_PER_TASK = 4
_IDS_SHOWN = 3


class Deaths:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        #: For each task: what was being worked on each time, or None if it had not begun.
        self._earlier: dict[graph.RunTask, list[list[str] | None]] = defaultdict(list)

    def add(self, task: graph.RunTask, ids: list[str] | None, status: int) -> str | None:
        """Gives why not to try again, if the same work has killed a worker before."""
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        death = f"a worker died ({cause}) {describe_work(task, ids)}"
        earlier = self._earlier[task]
        # Only in a task can the work be to blame.
        again = ids is not None and any(each == ids or {*(each or ())} & {*ids} for each in earlier)
        if again or len(earlier) + 1 >= _MAX_DEATHS_PER_TASK:
            advice = " If memory ran out, use fewer --workers." * (status == -signal.SIGKILL)
            return f"{death}, also when it was tried again.{advice}"
        earlier.append(ids)
        if ids and isinstance(task, graph.StepTask):
            slates.add_suspects(task.context, task.position, task.partition, ids)
        message = f"{death}, and was replaced"
        task.context.warn(message)
        self._warn(message)
        return None


def describe_work(task: graph.RunTask, ids: list[str] | None) -> str:
    """Return where a worker is, as in "in the step trim, on 'a'"."""
    if ids is None:
        return "outside any task"
    if not isinstance(task, graph.StepTask):
        return f"in the task {task.task_family}"
    place = f"in the step {task.context.job.steps[task.position].plugin.label}"
    if not ids:
        return place
    more = f" and {len(ids) - _IDS_SHOWN} more" * (len(ids) > _IDS_SHOWN)
    return f"{place}, on {', '.join(map(repr, ids[:_IDS_SHOWN]))}{more}"
