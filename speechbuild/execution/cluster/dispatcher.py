"""A stage's tasks on `luigid`, which other hosts share, and which may forget or be wrong.

The files say what is done, and the heartbeats which hosts live. Each host now and then compares
the scheduler's view with those, and corrects it.
"""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from luigi.task_status import DISABLED, DONE, FAILED, PENDING, RUNNING, UNKNOWN

from speechbuild.cache import files
from speechbuild.errors import BuildError
from speechbuild.execution.cluster.heartbeats import Heartbeats
from speechbuild.execution.cluster.luigid import HostFault, Luigid
from speechbuild.execution.dispatcher import Dispatcher
from speechbuild.execution.graph import CheckTask, Statistics, Verdicts
from speechbuild.execution.pool import Pool, TaskFailed
from speechbuild.execution.stages import run_stages
from speechbuild.execution.task import CPU_QUEUE, BuildTask, Pending, TaskReport
from speechbuild.job.run import Run
from speechbuild.job.warnings import save_warning
from speechbuild.progress import Progress

# Work begins after the first few, and not after all.
_OFFERS_AT_ONCE = 64
_MIN_PAUSE, _MAX_PAUSE = 0.02, 1.0
# The share of luigid's time that all hosts together spend on asking in vain, or on comparing.
_SHARE_OF_LUIGID = 0.1
_MAX_REOPENINGS = 3
_SECONDS_BETWEEN_PINGS = 2
_SECONDS_FOR_STRAGGLERS = 2
# In units of the host timeout.
_COMPARE_EVERY, _WAIT_FOR_A_GPU = 1 / 3, 20


@dataclass
class Host:
    """What a host works with, in every stage."""

    luigid: Luigid
    heartbeats: Heartbeats
    pool: Pool
    progress: Progress
    tasks_run: int = 0


def execute_shared(host: Host, run: Run, watch: Callable[[], None]) -> None:
    """Work on a run with the other hosts until it is done.

    `watch` is called often, and raises to end the work sooner.
    """
    run_stages(run, partial(dispatch_shared, host, watch), host.progress)


def dispatch_shared(
    host: Host, watch: Callable[[], None], pending: Pending, report: TaskReport
) -> None:
    """Work on one stage with the other hosts until it is done."""
    host.luigid.watch = watch
    _ClusterDispatcher(host, pending, report).work()
    watch()


class _ClusterDispatcher(Dispatcher):
    def __init__(self, host: Host, pending: Pending, report: TaskReport) -> None:
        *_, root = pending
        self._root = root
        # Under a new name in each stage, so that it is never handed a task of another.
        name = f"{host.heartbeats.name} {root.token}.{root.attempt}.{_stage_of(root)}"
        super().__init__(host.luigid, name, host.pool, pending, report)
        self._host, self._heartbeats = host, host.heartbeats
        required = {each for waited_for in pending.values() for each in waited_for}
        self._roots = [task for task in pending if task not in required]
        self._unfinished = list(self._roots)
        self._unoffered = deque(pending)
        self._percentages: dict[BuildTask, int] = {}
        self._reopenings: Counter[BuildTask] = Counter()
        self._hosts = set(self._heartbeats.alive())
        self._ask_at = dict.fromkeys(self._luigi_workers, 0.0)
        self._compare_at = self._pinged_at = time.monotonic()
        self._without_gpu_since: float | None = None
        self._warned: set[str] = set()
        self.pause = _MIN_PAUSE

    def work(self) -> None:
        try:
            super().work()
            # What still runs here is about to say that it is done, or was done by another host.
            deadline = time.monotonic() + _SECONDS_FOR_STRAGGLERS
            self.pause = _MIN_PAUSE
            while self._pool.running and time.monotonic() < deadline:
                self._listen()
        finally:
            self._pool.abandon()

    def _offer_tasks(self) -> None:
        self._refresh()
        for queue, worker in self._luigi_workers.items():
            workers = self._pool.size if queue == CPU_QUEUE else self._pool.gpus
            self._scheduler.add_worker(worker=worker, info={"workers": workers})
        self._compare_at += self._heartbeats.timeout * _COMPARE_EVERY

    def _keep_in_step(self) -> None:
        self._host.luigid.watch()
        now = time.monotonic()
        if now - self._pinged_at > _SECONDS_BETWEEN_PINGS:
            self._pinged_at = now
            self._show_progress()
            for worker in self._luigi_workers.values():
                self._scheduler.ping(worker=worker)
        hosts = set(self._heartbeats.alive())
        if self._hosts - hosts:
            self._compare_at = now
        self._hosts = hosts
        if self._unoffered:
            for _ in range(min(len(self._unoffered), _OFFERS_AT_ONCE)):
                self._offer(self._unoffered.popleft())
            self._hurry()
            self.pause = 0
        elif now >= self._compare_at:
            self._compare()
        else:
            self.pause = min(max(self.pause * 1.5, _MIN_PAUSE), _MAX_PAUSE)

    def _is_over(self) -> bool:
        self._refresh()
        while self._unfinished and self._unfinished[-1].complete():
            self._unfinished.pop()
        return not self._unfinished

    def _take(self, queue: str) -> BuildTask | None:
        while time.monotonic() >= self._ask_at[queue]:
            asked_at = time.monotonic()
            reply = self._get_work(queue)
            if reply.get("worker_state") == "disabled":
                raise HostFault(f"{self._heartbeats.name} was disabled in luigid, and has left")
            task = self._tasks.get(reply["task_id"])
            if task is None:
                self._ask_at[queue] = asked_at + max(self.pause, self._fair_pause(asked_at))
                return None
            # A luigid that has lost its memory hands out running tasks again.
            if task in self._pool.running:
                continue
            self._refresh()
            if task.complete():
                self._set_status(task, DONE)
                continue
            missing = [each for each in self._pending[task] if not each.complete()]
            if not missing:
                return task
            for each in missing:
                self._reopen(each)
            self._release(task, self._luigi_workers[queue])
        return None

    def _listen(self) -> None:
        try:
            super()._listen()
        except TaskFailed as failure:
            # A host that was taken for dead finds that the others have gone on without it.
            if not failure.task.complete():
                raise BuildError(f"on the host {self._heartbeats.name}: {failure}") from None
            self._set_status(failure.task, DONE)

    def _advance(self, task: BuildTask, percentage: int) -> None:
        super()._advance(task, percentage)
        self._percentages[task] = percentage

    def _show_progress(self) -> None:
        """Send the tasks' percentages now and then, since each short task would make 100 calls."""
        for task in self._percentages.keys() & self._pool.running:
            self._scheduler.set_task_progress_percentage(
                task_id=task.task_id, progress_percentage=self._percentages[task]
            )
        self._percentages.clear()

    def _finish(self, task: BuildTask) -> None:
        super()._finish(task)
        self._host.tasks_run += 1
        self._hurry()

    def _hurry(self) -> None:
        self.pause = _MIN_PAUSE
        self._ask_at = dict.fromkeys(self._luigi_workers, 0.0)

    def _fair_pause(self, began: float) -> float:
        """Return the pause after a call that began then. The slower luigid is, the longer."""
        fair = (time.monotonic() - began) * len(self._hosts) / _SHARE_OF_LUIGID
        return min(fair, self._heartbeats.timeout / 2)

    def _refresh(self) -> None:
        for folder in self._root.folders_written():
            files.refresh(folder)

    def _offer(self, task: BuildTask) -> None:
        """Let this host run a task. That does not end the task where it is running."""
        self._set_status(task, DONE if task.complete() else PENDING)

    def _release(self, task: BuildTask, worker: str) -> None:
        """Make a task pending again, by way of a forgiven failure.

        Luigi lets only a task's own worker end it, and ignores PENDING just after DONE.
        """
        self._set_status(task, FAILED, worker=worker, expl="speechbuild is having it run again")
        self._scheduler.forgive_failures(task_id=task.task_id)

    def _reopen(self, task: BuildTask) -> None:
        """Have a task run again that is done by the scheduler's word alone."""
        self._reopenings[task] += 1
        if self._reopenings[task] > _MAX_REOPENINGS:
            task.invalidate()
        self._release(task, self._luigi_workers[CPU_QUEUE])

    def _compare(self) -> None:
        """Correct luigid's list of tasks by the files and the heartbeats."""
        began = time.monotonic()
        known = self._scheduler.task_list(search=f"token={self._root.token}", limit=False)
        pause = max(self._fair_pause(began), self._heartbeats.timeout * _COMPARE_EVERY)
        self._compare_at = began + pause
        self._heartbeats.look()
        self._refresh()
        for task in self._pending:
            self._correct(task, known.get(task.task_id, {"status": UNKNOWN}))
        if self._scheduler.is_paused()["paused"]:
            self._warn_once("luigid is paused. The build goes on when it is resumed.")
        self._check_for_gpus(known)
        self._hurry()

    def _correct(self, task: BuildTask, entry: dict[str, Any]) -> None:
        status, owner = entry["status"], entry.get("worker_running") or ""
        host, worker = owner.partition(" ")[0], self._luigi_workers.get(task.queue)
        if status == DONE:
            self._report(task, 1.0)
            # Any other is checked by the host that takes a task which needs it.
            if task in self._roots and not task.complete():
                self._reopen(task)
        elif status == RUNNING and host not in self._heartbeats.alive():
            self._release(task, owner)
            message = f"the host {host} left or died, and other hosts took over its tasks"
            save_warning(task.paths, message)
            self._warn_once(message)
        elif status in (FAILED, DISABLED):
            self._scheduler.re_enable_task(task_id=task.task_id)
            self._offer(task)
        elif status == UNKNOWN or (worker and worker not in entry["workers"]):
            self._offer(task)
        elif status == RUNNING and task not in self._pool.running:
            self._report(task, (entry["progress_percentage"] or 0) / 100)

    def _check_for_gpus(self, known: dict[str, Any]) -> None:
        """Warn while tasks need a GPU that no host has, and in the end raise BuildError."""
        statuses = {task: known.get(task.task_id, {}).get("status") for task in self._pending}
        waiting = [task for task, status in statuses.items() if task.needs_gpu and status != DONE]
        if not waiting or any(each.gpus for each in self._heartbeats.alive().values()):
            self._without_gpu_since = None
            return
        need = f"{waiting[0].task_family.rpartition('.')[2]} needs a GPU, and no host has one"
        self._warn_once(f"{need}. Waiting for one to join.")
        if self._without_gpu_since is None or RUNNING in statuses.values():
            self._without_gpu_since = time.monotonic()
        elif (
            time.monotonic() - self._without_gpu_since > self._heartbeats.timeout * _WAIT_FOR_A_GPU
        ):
            raise BuildError(f"{need}. Build again with one, or with --device cpu.")

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._host.progress.warn(message)


def _stage_of(root: BuildTask) -> str:
    if isinstance(root, Statistics | Verdicts):
        return f"{type(root).__name__.lower()}{root.step_index}"
    return "checks" if isinstance(root, CheckTask) else type(root).__name__.lower()
