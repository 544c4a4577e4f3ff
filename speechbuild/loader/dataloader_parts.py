"""A loader's dataset, samplers and `collate_fn`, as a torch DataLoader would have them.

Accelerate's `skip_first_batches` and `prepare_data_loader` build a new DataLoader from these.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import torch

from speechbuild.errors import DatasetError
from speechbuild.loader.accelerate import sharding_processes
from speechbuild.loader.collation import Batch
from speechbuild.loader.epoch_batches import EpochBatches

if TYPE_CHECKING:
    from speechbuild.loader.loader import Loader


class StepDataset(torch.utils.data.Dataset[Batch | DatasetError]):
    """Gives the batch for a step of the epoch that the loader is set to."""

    def __init__(
        self, loader: "Loader", sample_count: int, plan_batches: Callable[[], EpochBatches]
    ) -> None:
        self._loader = loader
        self._sample_count = sample_count
        self._plan_batches = plan_batches
        self._by_epoch: dict[int, EpochBatches] = {}

    def __len__(self) -> int:
        """Return the number of samples, which is what trainers take `len(loader.dataset)` for."""
        return self._sample_count

    def __getitem__(self, step: int) -> Batch | DatasetError:
        epoch = self._loader.epoch
        if epoch not in self._by_epoch:
            self._by_epoch = {epoch: self._plan_batches()}
        return self._by_epoch[epoch][step]


class StepSampler(torch.utils.data.SequentialSampler):
    """Yields the steps of an epoch. Lightning's `overfit_batches` leaves this kind in place."""

    def __init__(self, loader: "Loader") -> None:
        super().__init__(loader)
        self.set_epoch = loader.set_epoch


class StepBatchSampler:
    """Yields each step of an epoch as a batch of one index."""

    def __init__(self, loader: "Loader") -> None:
        self.sampler = loader

    def set_epoch(self, epoch: int) -> None:
        """Set the loader's epoch."""
        self.sampler.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.sampler) * self._copies()

    def __iter__(self) -> Iterator[list[int]]:
        copies = self._copies()
        return ([step] for step in range(len(self.sampler)) for _ in range(copies))

    def _copies(self) -> int:
        """Return how often to yield a step so that Accelerate leaves every process each step."""
        processes = sharding_processes()
        if processes not in (None, self.sampler.world_size):
            raise ValueError(
                f"Accelerate has {processes} processes, but the loader's `world_size` is "
                f"{self.sampler.world_size}"
            )
        return processes or 1


def only_batch(fetched: list[Batch | DatasetError]) -> Batch:
    """Return the one batch that was fetched for a step, or raise the error in its place."""
    (batch,) = fetched
    if isinstance(batch, DatasetError):
        raise batch
    return batch
