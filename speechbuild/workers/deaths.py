"""Decides whether a dead worker's task is tried again."""

import signal
from collections import defaultdict
from collections.abc import Callable

from speechbuild import graph
from speechbuild.engine import slates
from speechbuild.engine.run import Run
from speechbuild.errors import BuildError

# Deaths on different utterances point at the machine, which gets a few chances.
_MAX_DEATHS_PER_TASK = 4
_IDS_SHOWN = 3


class Deaths:
    def __init__(self, run: Run, warn: Callable[[str], None]) -> None:
        self._run = run
        self._warn = warn
        #: For each task, or worker outside a task: what it was working on each time.
        self._earlier: dict[object, list[list[str]]] = defaultdict(list)

    def add(self, worker: str, task: graph.RunTask | None, status: int) -> None:
        """Raises BuildError if the same work has killed a worker before."""
        ids = slates.collect_slate(self._run, worker)
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        death = f"a worker died ({cause}) {self._place(task, ids)}"
        earlier = self._earlier[task or worker]
        # Only in a task can the work be to blame.
        again = task and any(each == ids or set(each) & set(ids) for each in earlier)
        if again or len(earlier) + 1 >= _MAX_DEATHS_PER_TASK:
            advice = " If memory ran out, use fewer --workers." * (status == -signal.SIGKILL)
            raise BuildError(f"{death}, also when it was tried again.{advice}")
        earlier.append(ids)
        if isinstance(task, graph.StepTask):
            slates.add_suspects(self._run, task.position, task.partition, ids)
        message = f"{death}, and was replaced"
        self._run.warn(message)
        self._warn(message)

    def _place(self, task: graph.RunTask | None, ids: list[str]) -> str:
        if not isinstance(task, graph.StepTask):
            return f"in the task {task.task_family}" if task else "outside any task"
        place = f"in the step {self._run.job.steps[task.position].plugin.label}"
        if not ids:
            return place
        more = f" and {len(ids) - _IDS_SHOWN} more" * (len(ids) > _IDS_SHOWN)
        return f"{place}, on {', '.join(map(repr, ids[:_IDS_SHOWN]))}{more}"
