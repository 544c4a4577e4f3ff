"""A batch sampler for your own DataLoader."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import Sampler

from speechbuild.dataset.reader import DatasetReader
from speechbuild.loader.accelerate import sharding_processes
from speechbuild.loader.buckets import Ints, bucket_dataset, bucket_lengths, count_batches
from speechbuild.loader.epoch_plan import EpochPlanner
from speechbuild.loader.options import Batching, parse_options
from speechbuild.loader.ranks import find_rank


class DistributedBucketSampler(Sampler[list[int]]):
    """Yields the indices of each batch, by the plan of `Dataset.loader` in training.

    `dataset` is a speechbuild dataset, anything with `lengths`, or the lengths themselves.
    `boundaries` are in their unit. With `discard_outside` and `repeat_to_fill`, it does as NeMo's.

    Accelerate gives each process every nth batch of a prepared DataLoader. So when Accelerate asks,
    the sampler yields the batches of all its processes in turn.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | str | None = None,
        boundaries: int | Sequence[float] | None = None,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        *,
        max_duration: float | None = None,
        seed: int = 0,
        discard_outside: bool = False,
        repeat_to_fill: bool = False,
    ) -> None:
        given = {"batch_size": batch_size, "max_duration": max_duration, "buckets": boundaries}
        try:
            batching = parse_options(Batching, given)
        except ValueError as error:
            raise ValueError(re.sub(r"^(`?)buckets", r"\1boundaries", str(error))) from None
        self.rank, self.num_replicas = find_rank(rank, num_replicas)
        self.epoch = 0
        self._shuffle = shuffle
        self._repeat_to_fill = repeat_to_fill
        self._batching = batching
        self._seed = seed
        self._dataset = dataset if isinstance(dataset, DatasetReader) else None
        lengths = _lengths_of(dataset)
        self._kept = np.arange(len(lengths))
        if discard_outside:
            edges = batching.buckets
            if not (isinstance(edges, tuple) and len(edges) > 1):
                raise ValueError("discard_outside needs two `boundaries` or more")
            self._kept = np.flatnonzero((edges[0] < lengths) & (lengths <= edges[-1]))
        #: How many samples lie outside the boundaries.
        self.discarded = len(lengths) - len(self._kept)
        self._lengths = lengths[self._kept]
        if not len(self._lengths):
            raise ValueError("there are no samples to batch")
        if batch_size == "validation" and self._dataset is None:
            raise ValueError("only a speechbuild dataset has validation's sizes")
        self._planners: dict[int, EpochPlanner] = {}
        # Now, so that wrong sizes are refused at once.
        self._fit_planner(self.num_replicas)

    @property
    def sampler(self) -> "DistributedBucketSampler":
        """This sampler itself. Lightning calls `set_epoch` on a batch sampler's `sampler`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch whose order the next iteration has."""
        self.epoch = epoch

    @property
    def repeated(self) -> int:
        """How many samples an epoch adds, over all ranks."""
        planner = self._planners[self.num_replicas]
        if self._repeat_to_fill:
            return int(_filled_counts(planner).sum()) - len(self._kept)
        return max(0, planner.steps * planner.ranks - len(self._kept))

    def __len__(self) -> int:
        planner, ranks = self._choose_ranks()
        if not self._repeat_to_fill:
            return planner.steps * len(ranks)
        batches = int((_filled_counts(planner) // planner.buckets.sizes).sum())
        return batches // planner.ranks * len(ranks)

    def __iter__(self) -> Iterator[list[int]]:
        planner, ranks = self._choose_ranks()
        epoch = self.epoch if self._shuffle else 0
        if self._repeat_to_fill:
            shares = [self._fill_batches(planner, epoch, rank) for rank in ranks]
            batches = [rows for step in zip(*shares, strict=True) for rows in step]
        else:
            epoch_plan = planner.plan_epoch(epoch)
            batches = [
                epoch_plan.rows[epoch_plan.draws(step, rank)]
                for step in range(planner.steps)
                for rank in ranks
            ]
        return (self._kept[rows].tolist() for rows in batches)

    def _choose_ranks(self) -> tuple[EpochPlanner, Sequence[int]]:
        """Return the planner for the caller, and the ranks whose batches the caller is to get."""
        processes = sharding_processes()
        if processes is None:
            return self._planners[self.num_replicas], [self.rank]
        return self._fit_planner(processes), range(processes)

    def _fit_planner(self, ranks: int) -> EpochPlanner:
        if ranks not in self._planners:
            if self._dataset is None:
                buckets = bucket_lengths(self._lengths, self._batching, ranks)
            else:
                buckets = bucket_dataset(self._dataset, self._lengths, self._batching, ranks)
            self._planners[ranks] = EpochPlanner(
                buckets, self._lengths, ranks, self._seed, training=True, shuffles=self._shuffle
            )
        return self._planners[ranks]

    def _fill_batches(self, planner: EpochPlanner, epoch: int, rank: int) -> list[Ints]:
        """Return a rank's batches under `repeat_to_fill`, in which every batch is full."""
        random = np.random.default_rng([planner.seed, epoch])
        batches: list[Ints] = []
        for bucket, count in enumerate(_filled_counts(planner)):
            rows = np.flatnonzero(planner.buckets.numbers == bucket)
            if self._shuffle:
                rows = random.permutation(rows)
            own_rows = np.resize(rows, count)[rank :: planner.ranks]
            batches.extend(own_rows.reshape(-1, planner.buckets.sizes[bucket]))
        if self._shuffle:
            return [batches[number] for number in random.permutation(len(batches))]
        return batches


def _lengths_of(dataset: Any) -> NDArray[np.float64]:
    if isinstance(dataset, DatasetReader):
        given = dataset.index_reader.read_numbers("duration")
    else:
        given = getattr(dataset, "lengths", dataset)
    lengths = np.asarray(given, dtype=np.float64)
    if lengths.ndim != 1 or not (np.isfinite(lengths) & (lengths > 0)).all():
        raise ValueError("each sample needs a length above 0")
    return lengths


def _filled_counts(planner: EpochPlanner) -> Ints:
    """Return each bucket's count of samples, rounded up to a full batch for every rank."""
    per_step = planner.buckets.sizes * planner.ranks
    return np.asarray(count_batches(np.bincount(planner.buckets.numbers), per_step) * per_step)
