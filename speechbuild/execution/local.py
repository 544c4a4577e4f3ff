"""The executors for one machine.

They import Luigi only to execute, since the import takes longer than a build with nothing to do.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from speechbuild.execution.executor import Executor
from speechbuild.job.run import Run
from speechbuild.locks import lock_output
from speechbuild.progress import Progress
from speechbuild.publish.output import clear_runs
from speechbuild.sources.partitioning import Capacity


class LocalExecutor(Executor):
    """Runs tasks on a pool of worker processes. Use it in a `with` block."""

    def __init__(self, workers: int, progress: Progress) -> None:
        super().__init__(progress)
        self._workers = workers
        self._held = ExitStack()
        self._is_locked = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def capacity(self) -> Capacity:
        return Capacity(self._workers)

    @contextmanager
    def writing_output(self, output: Path) -> Iterator[None]:
        """Lock the output until the build ends, and then remove the run, finished or not."""
        if not self._is_locked:
            self._held.enter_context(lock_output(output))
            self._held.callback(clear_runs, output)
            self._is_locked = True
        yield

    def execute(self, run: Run) -> None:
        from speechbuild.execution.dispatcher import dispatch_locally
        from speechbuild.execution.pool import Pool
        from speechbuild.execution.stages import run_stages

        with Pool(self._workers, run.setup.gpus, self.progress.warn) as pool:
            run_stages(run, partial(dispatch_locally, pool), self.progress)


class InlineExecutor(LocalExecutor):
    """Runs every task in this process, for `--debug`."""

    def execute(self, run: Run) -> None:
        from speechbuild.execution.stages import run_in_order, run_stages

        run_stages(run, run_in_order, self.progress)
