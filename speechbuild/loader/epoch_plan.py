"""Plans an epoch: which samples make each batch, and which rank takes it at which step.

Each rank makes the whole plan from the same seed, so ranks never talk. They are evened out by
cutting a bucket into a few more batches than it needs, so that nothing is repeated or left out
unless there are fewer samples than batches. The number of steps is the same in every epoch.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from speechbuild.loader.buckets import Buckets, Ints, count_batches
from speechbuild.loader.weights import SampleWeights

# In sequential access, a sample moves up to this many places from where it is stored.
_SHUFFLE_DISTANCE = 1000


class EpochPlan(NamedTuple):
    """The batches of all ranks. A draw is one use of a sample, and draws are in batch order."""

    #: Each draw's row in the index.
    rows: Ints
    #: The pass over the shards in which each draw is read. Only `weights` make more than one.
    passes: Ints
    #: The first draw of each batch, and then the number of draws.
    batch_starts: Ints
    #: The number of the batch for each step and rank.
    schedule: Ints
    #: How many draws were added to even the ranks out.
    repeated: int

    def draws(self, step: int, rank: int) -> slice:
        """Return the draws of the batch that a rank takes at a step."""
        batch = self.schedule[step, rank]
        return slice(self.batch_starts[batch], self.batch_starts[batch + 1])


@dataclass(frozen=True)
class EpochPlanner:
    """Makes the plan of any epoch, from the samples' lengths alone."""

    buckets: Buckets
    lengths: NDArray[np.float64]
    ranks: int
    seed: int
    training: bool
    weights: SampleWeights | None = None
    #: For sequential access: each sample's shard. Samples are in the order that they are stored.
    shards: Ints | None = None
    #: If false, training keeps the order of evaluation.
    shuffles: bool = True

    @property
    def steps(self) -> int:
        """The number of batches that each rank takes in every epoch."""
        most_draws = np.bincount(self.buckets.numbers)
        if self.weights and not self.buckets.are_quantiles:
            # An epoch gives a bucket its expected number of draws, rounded up or down.
            expected = np.bincount(self.buckets.numbers, self.weights.rates)
            most_draws = np.floor(expected + 1e-6).astype(np.intp) + (expected > 0)
        batch_count = int(count_batches(most_draws, self.buckets.sizes).sum())
        return math.ceil(batch_count / self.ranks)

    def plan_epoch(self, epoch: int, workers: int = 1) -> EpochPlan:
        """Return an epoch's plan. In sequential access, each worker gets a stretch of shards."""
        random = np.random.default_rng([self.seed, epoch])
        batch_count = self.steps * self.ranks
        rows, passes = self._draw_samples(random)
        sort_keys = self._sort_keys(rows, passes, random)
        order, draw_counts = self._sort_draws(rows, sort_keys)
        if self.shards is None:
            # The keys are the largest array here, and only sequential access needs them again.
            sort_keys = sort_keys[:0].copy()
        batch_counts = _share_batches(draw_counts, self.buckets.sizes, batch_count)
        starts = _cut_buckets(draw_counts, batch_counts)

        # With fewer draws than batches, training repeats a sample for each batch that is lacking,
        # and evaluation leaves those batches empty.
        lacking = batch_count - batch_counts.sum()
        if self.training:
            repeats = np.resize(random.permutation(order)[:lacking], lacking)
            order = np.append(order, repeats)
            starts = np.append(starts, starts[-1] + np.arange(1, lacking + 1))
        else:
            starts = np.append(starts, np.full(lacking, starts[-1]))

        if self.shards is None:
            schedule = self._schedule_by_length(batch_count, random)
        else:
            # A batch is due once its last sample has been read.
            schedule = self._schedule_by_storage(sort_keys[order][starts[1:] - 1], workers)
        return EpochPlan(rows[order], passes[order], starts, schedule, len(order) - len(rows))

    def _draw_samples(self, random: Generator) -> tuple[Ints, Ints]:
        """Return the row and the pass of each of the epoch's draws."""
        count = len(self.lengths)
        if self.weights is None:
            return np.arange(count, dtype=_row_type(count)), np.zeros(count, np.uint8)
        # Systematic sampling: each sample comes as often as its rate says, rounded up or down, and
        # so does each bucket, and each group within it.
        order = np.lexsort((random.random(count), self.weights.groups, self.buckets.numbers))
        ends = np.cumsum(self.weights.rates[order])
        ends = np.floor(ends / ends[-1] * count + random.uniform(1e-6, 1 - 1e-6)).astype(np.intp)
        times = np.diff(ends, prepend=0)
        # Spread over the passes at random, so that each pass has the same mix.
        pass_count = times.max()
        starts = ends - times + random.integers(pass_count, size=count)
        passes = (np.arange(count) - np.repeat(starts, times)) % pass_count
        return np.repeat(order, times), passes

    def _sort_keys(self, rows: Ints, passes: Ints, random: Generator) -> NDArray[np.float64]:
        """Return a key for each draw. A bucket's draws are batched in the order of their keys."""
        if self.shards is None:
            if self.training and self.shuffles:
                return random.random(len(rows))
            return self.lengths[rows]
        if not self.training:
            return rows.astype(np.float64)
        count = len(self.shards)
        shard_places = random.permutation(int(self.shards.max()) + 1).astype(self.shards.dtype)
        reading_order = np.argsort(shard_places[self.shards], kind="stable")
        places = np.empty(count, _row_type(count))
        # From a random start, or a lone shard would give each rank the same samples every time.
        places[reading_order] = np.roll(
            np.arange(count, dtype=places.dtype), random.integers(count)
        )
        del reading_order
        keys = random.uniform(0, _SHUFFLE_DISTANCE, len(rows))
        keys += places[rows] if self.weights is None else passes * count + places[rows]
        return keys

    def _sort_draws(self, rows: Ints, sort_keys: NDArray[np.float64]) -> tuple[Ints, Ints]:
        """Return the draws by bucket and then by key, and the number of draws in each bucket."""
        numbers = self._assign_buckets(rows)
        order, counts = np.empty(len(rows), _row_type(len(rows))), [0]
        for bucket in range(len(self.buckets.sizes)):
            own, first = np.flatnonzero(numbers == bucket), sum(counts)
            order[first : first + len(own)] = own[np.argsort(sort_keys[own], kind="stable")]
            counts.append(len(own))
        return order, np.array(counts[1:])

    def _assign_buckets(self, rows: Ints) -> Ints:
        """Return the bucket of each draw."""
        numbers = self.buckets.numbers[rows]
        if self.weights and self.buckets.are_quantiles:
            # Each bucket keeps its count, and is filled from this epoch's draws by length.
            numbers[np.argsort(self.lengths[rows], kind="stable")] = np.sort(self.buckets.numbers)
        return numbers

    def _schedule_by_length(self, batch_count: int, random: Generator) -> Ints:
        """Give the ranks batches of like length at each step, so that none waits for another."""
        schedule = np.arange(batch_count).reshape(-1, self.ranks)[::-1]
        if self.training and self.shuffles:
            return random.permutation(schedule)
        return schedule

    def _schedule_by_storage(self, due: NDArray[np.float64], workers: int) -> Ints:
        """Give each rank a stretch of the batches in order of `due`, and each worker part of it."""
        stretches = np.argsort(due, kind="stable").reshape(self.ranks, -1)
        schedule = np.empty_like(stretches.T)
        steps_by_worker = np.argsort(np.arange(len(schedule)) % workers, kind="stable")
        schedule[steps_by_worker] = stretches.T
        return schedule


def _row_type(count: int) -> type[np.integer]:
    return np.int32 if count < 2**31 else np.int64


def _share_batches(draw_counts: Ints, sizes: Ints, total: int) -> Ints:
    """Return each bucket's number of batches. Spare ones go where they leave batches fullest."""
    batches = count_batches(draw_counts, sizes)
    for _ in range(min(total, draw_counts.sum()) - batches.sum()):
        fullness = draw_counts / ((batches + 1) * sizes)
        batches[np.argmax(np.where(batches < draw_counts, fullness, -1))] += 1
    return batches


def _cut_buckets(draw_counts: Ints, batch_counts: Ints) -> Ints:
    """Return where each batch starts. A bucket's batches differ by one draw at most."""
    bucket_starts = np.cumsum(draw_counts) - draw_counts
    ends = [
        start + np.arange(1, batches + 1) * draws // max(batches, 1)
        for start, draws, batches in zip(bucket_starts, draw_counts, batch_counts, strict=True)
    ]
    return np.concatenate([[0], *ends]).astype(np.intp)
