"""A batch sampler for your own DataLoader."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from speechbuild.dataset.reader import Dataset
from speechbuild.loader.accelerate import sharding_processes
from speechbuild.loader.buckets import Ints, buckets_of, make_buckets
from speechbuild.loader.options import Batching, parsed
from speechbuild.loader.plan import Planner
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
            asked = parsed(Batching, given)
        except ValueError as error:
            raise ValueError(re.sub(r"^(`?)buckets", r"\1boundaries", str(error))) from None
        self.rank, self.num_replicas = find_rank(rank, num_replicas)
        self.epoch, self._shuffle, self._fills = 0, shuffle, repeat_to_fill
        is_ours = isinstance(dataset, Dataset)
        lengths = dataset.index["duration"] if is_ours else getattr(dataset, "lengths", dataset)
        lengths = np.asarray(lengths, dtype=np.float64)
        if lengths.ndim != 1 or not (np.isfinite(lengths) & (lengths > 0)).all():
            raise ValueError("each sample needs a length above 0")
        self._kept = np.arange(len(lengths))
        if discard_outside:
            if not (isinstance(asked.buckets, tuple) and len(asked.buckets) > 1):
                raise ValueError("discard_outside needs two `boundaries` or more")
            self._kept = np.flatnonzero(
                (asked.buckets[0] < lengths) & (lengths <= asked.buckets[-1])
            )
        #: How many samples lie outside the boundaries.
        self.discarded = len(lengths) - len(self._kept)
        if not len(lengths := lengths[self._kept]):
            raise ValueError("there are no samples to batch")
        if batch_size == "validation" and not is_ours:
            raise ValueError("only a speechbuild dataset has validation's sizes")
        self._dataset = dataset if is_ours else None
        self._lengths, self._asked, self._seed = lengths, asked, seed
        self._planners: dict[int, Planner] = {}
        # Now, so that wrong sizes are refused at once.
        self._fit_planner(self.num_replicas)

    @property
    def sampler(self) -> "DistributedBucketSampler":
        """Lightning calls `set_epoch` on a batch sampler's `sampler`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    @property
    def repeated(self) -> int:
        """How many samples an epoch adds, over all ranks."""
        planner = self._planners[self.num_replicas]
        if self._fills:
            return int(_filled_counts(planner).sum()) - len(self._kept)
        return max(0, planner.steps * planner.ranks - len(self._kept))

    def __len__(self) -> int:
        planner, ranks = self._choose_ranks()
        if not self._fills:
            return planner.steps * len(ranks)
        batches = int((_filled_counts(planner) // planner.buckets.sizes).sum())
        return batches // planner.ranks * len(ranks)

    def __iter__(self) -> Iterator[list[int]]:
        planner, ranks = self._choose_ranks()
        number = self.epoch if self._shuffle else 0
        if self._fills:
            shares = [self._filled(planner, number, rank) for rank in ranks]
            batches = [rows for step in zip(*shares, strict=True) for rows in step]
        else:
            plan, steps = planner.epoch(number), range(planner.steps)
            batches = [plan.rows[plan.draws(step, rank)] for step in steps for rank in ranks]
        return (self._kept[rows].tolist() for rows in batches)

    def _choose_ranks(self) -> tuple[Planner, Sequence[int]]:
        """Return the planner for the caller, and the ranks whose batches the caller is to get."""
        processes = sharding_processes()
        if processes is None:
            return self._planners[self.num_replicas], [self.rank]
        return self._fit_planner(processes), range(processes)

    def _fit_planner(self, ranks: int) -> Planner:
        if ranks not in self._planners:
            if self._dataset is None:
                buckets = make_buckets(self._lengths, self._asked, ranks)
            else:
                buckets = buckets_of(self._dataset, self._lengths, self._asked, ranks)
            self._planners[ranks] = Planner(
                buckets, self._lengths, ranks, self._seed, training=True, shuffles=self._shuffle
            )
        return self._planners[ranks]

    def _filled(self, planner: Planner, number: int, rank: int) -> list[Ints]:
        buckets, random = planner.buckets, np.random.default_rng([planner.seed, number])
        batches: list[Ints] = []
        for bucket, (count, size) in enumerate(
            zip(_filled_counts(planner), buckets.sizes, strict=True)
        ):
            rows = np.flatnonzero(buckets.numbers == bucket)
            rows = np.resize(random.permutation(rows) if self._shuffle else rows, count)
            batches += list(rows[rank :: planner.ranks].reshape(-1, size))
        return (
            [batches[at] for at in random.permutation(len(batches))] if self._shuffle else batches
        )


def _filled_counts(planner: Planner) -> Ints:
    counts = np.bincount(planner.buckets.numbers)
    return counts + -counts % (planner.buckets.sizes * planner.ranks)
