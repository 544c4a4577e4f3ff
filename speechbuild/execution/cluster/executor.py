"""The executor of a cluster's leader, which posts its runs for every host to work on."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from speechbuild.errors import BuildError
from speechbuild.execution.cluster import hashing
from speechbuild.execution.cluster.dispatcher import Host, execute_shared
from speechbuild.execution.cluster.epochs import Epoch, Superseded
from speechbuild.execution.executor import Executor
from speechbuild.job.run import Run
from speechbuild.sources.partitioning import Capacity
from speechbuild.sources.scan import Scan

# Rows are divided for at least this many workers, since hosts may yet join.
_MIN_WORKERS = 16
_STEP_TASKS, _SHARD_TASKS = 2048, 128


class ClusterExecutor(Executor):
    """Any method may raise Superseded, once another host leads."""

    def __init__(self, host: Host, epoch: Epoch, device: str) -> None:
        super().__init__(host.progress)
        self._host = host
        self._epoch = epoch
        self._device = device

    def count_gpus(self) -> int:
        self._host.heartbeats.look()
        count = sum(each.gpus for each in self._host.heartbeats.alive().values())
        # With `--device cuda`, a host that has one may be yet to come.
        return max(count, 1) if self._device == "cuda" else count

    def capacity(self) -> Capacity:
        workers = sum(each.workers for each in self._host.heartbeats.alive().values())
        return Capacity(max(workers, _MIN_WORKERS), _STEP_TASKS, _SHARD_TASKS)

    def share_hashing(self, scan: Scan) -> None:
        # A build that was cut short may have left some.
        hashing.gather_hashes(scan)
        folder = hashing.divide_hashing(scan)
        if folder:
            with self._posting(folder.name) as watch:
                hashing.hash_shared(self._host, folder, watch)
            hashing.gather_hashes(scan)

    def execute(self, run: Run) -> None:
        with self._posting(run.token) as watch:
            execute_shared(self._host, run, watch)

    def fenced(self) -> AbstractContextManager[None]:
        return self._epoch.fenced()

    def writing_output(self, output: Path) -> AbstractContextManager[None]:
        """Return the fence. Each host's shared lock already keeps other builds out."""
        return self.fenced()

    @contextmanager
    def _posting(self, name: str) -> Iterator[Callable[[], None]]:
        """Post a run during a block, and yield a function that raises if the run should end."""

        def watch() -> None:
            if not self._epoch.is_latest():
                raise Superseded
            failure = self._epoch.failure(name)
            if failure:
                raise BuildError(failure)

        self._epoch.post_run(name)
        yield watch
        self._epoch.post_run(None)
