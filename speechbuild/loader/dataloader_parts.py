"""A loader's dataset, samplers and `collate_fn`, as a torch DataLoader would have them.

Accelerate's `skip_first_batches` and `prepare_data_loader` build a new DataLoader from these. It
has no workers of its own.
"""

from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING

import torch

from speechbuild.loader.accelerate import sharding_processes
from speechbuild.loader.collation import Batch

if TYPE_CHECKING:
    from speechbuild.loader.loader import Loader


class StepDataset(torch.utils.data.Dataset[Batch]):
    """Gives the batch for a step. It iterates over the loader, whose state so counts the batch."""

    def __init__(
        self, sample_count: int, iterate_from: Callable[[int], Generator[Batch, None, None]]
    ) -> None:
        self._sample_count = sample_count
        self._iterate_from = iterate_from
        self._batches: Generator[Batch, None, None] | None = None
        self._next_step = 0

    def __len__(self) -> int:
        """Return the number of samples, which is what trainers take `len(loader.dataset)` for."""
        return self._sample_count

    def __getitem__(self, step: int) -> Batch:
        if self._batches is None or step != self._next_step:
            self.close()
            self._batches = self._iterate_from(step)
        self._next_step = step + 1
        return next(self._batches)

    def finish(self) -> None:
        """Let the loader see that its last batch was used."""
        if self._batches is not None:
            next(self._batches, None)

    def close(self) -> None:
        """Stop the iteration and its workers."""
        if self._batches is not None:
            self._batches.close()
            self._batches = None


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
        copies, dataset = self._copies(), self.sampler.dataset
        dataset.close()
        try:
            yield from ([step] for step in range(len(self.sampler)) for _ in range(copies))
            dataset.finish()
        finally:
            dataset.close()

    def _copies(self) -> int:
        """Return how often to yield a step so that Accelerate leaves every process each step."""
        processes = sharding_processes()
        if processes not in (None, self.sampler.world_size):
            raise ValueError(
                f"Accelerate has {processes} processes, but the loader's `world_size` is "
                f"{self.sampler.world_size}"
            )
        return processes or 1


def only_batch(fetched: list[Batch]) -> Batch:
    """Return the one batch that was fetched for a step."""
    (batch,) = fetched
    return batch
