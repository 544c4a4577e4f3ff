"""The executor for the `luigi` command, whose own workers run the tasks."""

from contextlib import AbstractContextManager
from pathlib import Path

import luigi

from speechbuild.execution.executor import Executor
from speechbuild.execution.graph import RunTask
from speechbuild.execution.stages import next_stage
from speechbuild.job.run import Run
from speechbuild.locks import lock_output
from speechbuild.progress import Progress
from speechbuild.sources.partitioning import Capacity


class StagePending(Exception):
    """Luigi must run these tasks, and then begin the build again."""

    def __init__(self, tasks: list[RunTask]) -> None:
        self.tasks = tasks


class LuigiExecutor(Executor):
    """Holds no lock between stages, since Luigi may run each in another process."""

    def __init__(self) -> None:
        super().__init__(Progress())

    def capacity(self) -> Capacity:
        return Capacity(luigi.interface.core().workers)

    def writing_output(self, output: Path) -> AbstractContextManager[None]:
        return lock_output(output)

    def execute(self, run: Run) -> None:
        """Raise StagePending until the run is done."""
        stage = next_stage(run)
        if stage:
            raise StagePending(stage)
