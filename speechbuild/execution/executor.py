"""The interface between the build sequence and the machines that do its work."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from speechbuild.job import devices
from speechbuild.job.run import Run
from speechbuild.progress import Progress
from speechbuild.sources.partitioning import Capacity
from speechbuild.sources.scan import Scan


class Executor(ABC):
    """Runs a build's tasks, and decides how the output is kept from other builds."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def count_gpus(self) -> int:
        """Return the number of GPUs that tasks could use."""
        return devices.count_gpus()

    def share_hashing(self, scan: Scan) -> None:
        """Have other machines fill the digest cache before the hash stage, if there are any."""
        return

    def fenced(self) -> AbstractContextManager[None]:
        """Return a block in which no other host acts as this build's leader."""
        return nullcontext()

    @abstractmethod
    def capacity(self) -> Capacity:
        """Return how finely to divide the work."""

    @abstractmethod
    def writing_output(self, output: Path) -> AbstractContextManager[None]:
        """Return a block in which nothing else changes the output."""

    @abstractmethod
    def execute(self, run: Run) -> None:
        """Run tasks until the dataset is staged and has passed its checks."""
