"""One stage's tasks on Luigi's scheduler, which decides what runs next.

To Luigi a machine is one worker for each queue of tasks: one for its cores, and one for each model
that runs on its GPUs. The graph is thus added once, however many processes share the work.
"""

from typing import Any

from luigi.scheduler import Scheduler
from luigi.task_status import DONE, FAILED, PENDING

from speechbuild.execution.pool import Pool, TaskFailed
from speechbuild.execution.task import CPU_QUEUE, BuildTask, Pending, TaskReport

# A scheduler that is set to disable tasks that fail would keep ours for a day.
_NEVER_DISABLE = {"retry_count": 10**9, "disable_hard_timeout": 10**9}


class Dispatcher:
    """Hands the tasks that a scheduler chooses to this machine's pool."""

    #: The longest that it waits for a worker, before it turns to the scheduler again.
    pause = 0.5

    def __init__(
        self, scheduler: Any, name: str, pool: Pool, pending: Pending, report: TaskReport
    ) -> None:
        self._scheduler = scheduler
        self._pool = pool
        self._pending = pending
        self._report = report
        self._tasks = {task.task_id: task for task in pending}
        #: Luigi's workers, by their queues, in the order of the steps.
        self._luigi_workers = {CPU_QUEUE: f"{name} {CPU_QUEUE}"}
        if pool.gpus:
            self._luigi_workers |= {task.queue: f"{name} {task.queue}" for task in pending}

    def work(self) -> None:
        """Return once there is no more to do. The caller checks that the files agree."""
        self._offer_tasks()
        while True:
            self._keep_in_step()
            self._fill_pool()
            if self._is_over():
                return
            self._listen()

    def _fill_pool(self) -> None:
        """Start what can start. A GPU's worker keeps to its model while there is work for it."""
        queues = list(self._luigi_workers)
        while True:
            open_queues = [each for each in queues if self._pool.has_room(each != CPU_QUEUE)]
            if not open_queues:
                return
            preferred = [each for each in open_queues if each in self._pool.idle_queues]
            queue = (preferred or open_queues)[0]
            task = self._take(queue)
            if task is None:
                queues.remove(queue)
            else:
                self._pool.start(task)

    def _offer_tasks(self) -> None:
        for task in self._pending:
            self._set_status(task, PENDING)

    def _keep_in_step(self) -> None:
        """Catch up with other hosts. On one machine there are none."""

    def _is_over(self) -> bool:
        return not self._pool.running

    def _take(self, queue: str) -> BuildTask | None:
        return self._tasks.get(self._get_work(queue)["task_id"])

    def _listen(self) -> None:
        try:
            for task, percentage in self._pool.poll(self.pause):
                if percentage is None:
                    self._finish(task)
                else:
                    self._advance(task, percentage)
        except TaskFailed as failure:
            self._set_status(failure.task, FAILED, expl=str(failure))
            raise

    def _advance(self, task: BuildTask, percentage: int) -> None:
        self._report(task, percentage / 100)

    def _finish(self, task: BuildTask) -> None:
        self._set_status(task, DONE)
        if not task.is_invalid():
            self._report(task, 1.0)

    def _get_work(self, queue: str) -> dict[str, Any]:
        """Ask for a task. Luigi hands back any that it thinks is running here, and is not."""
        running = [task.task_id for task in self._pool.running]
        reply: dict[str, Any] = self._scheduler.get_work(
            worker=self._luigi_workers[queue], current_tasks=running
        )
        return reply

    def _set_status(self, task: BuildTask, status: str, **more: Any) -> None:
        """Send a task's status with the whole task, since the scheduler may have been restarted."""
        description = {
            "worker": self._luigi_workers.get(task.queue, self._luigi_workers[CPU_QUEUE]),
            "runnable": task.queue in self._luigi_workers,
            "task_id": task.task_id,
            "family": task.task_family,
            "params": task.shown_parameters(),
            "deps": [each.task_id for each in self._pending[task]],
            "priority": task.priority,
            "retry_policy_dict": _NEVER_DISABLE,
        }
        self._scheduler.add_task(**description | more, status=status)


def dispatch_locally(pool: Pool, pending: Pending, report: TaskReport) -> None:
    """Run a stage with a scheduler in this process, whose settings no luigi.cfg can change."""
    scheduler = Scheduler(record_task_history=False, batch_emails=False, prune_on_get_work=False)
    Dispatcher(scheduler, "here", pool, pending, report).work()
