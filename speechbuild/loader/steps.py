"""Reads one rank's batch for any step of an epoch."""

import numpy as np
import torch
from torch.utils.data import get_worker_info

from speechbuild.errors import DatasetError
from speechbuild.loader.batches import BatchMaker
from speechbuild.loader.buckets import Ints
from speechbuild.loader.collation import Batch, without_samples
from speechbuild.loader.plan import Epoch
from speechbuild.loader.reading import ReadAhead


class EpochSteps(torch.utils.data.Dataset[Batch | DatasetError]):
    """What a worker is given: the batch for each step."""

    def __init__(
        self, maker: BatchMaker, epoch: Epoch, rank: int, seed: tuple[int, ...], is_sequential: bool
    ) -> None:
        self._maker, self._epoch, self._rank = maker, epoch, rank
        self._seed, self._is_sequential = seed, is_sequential
        self._ahead: ReadAhead | None = None

    def __getitem__(self, step: int) -> Batch | DatasetError:
        """Return the batch, or a DatasetError, which torch would bury in a worker's traceback."""
        try:
            return self._batch(step)
        except DatasetError as error:
            return error

    def _batch(self, step: int) -> Batch:
        draws, reader = self._draws(step), self._maker.reader
        random = np.random.default_rng([*self._seed, step])
        if not len(draws):
            # Evaluation has run out of samples for this rank. Any one shows the shapes.
            rows = self._epoch.rows[:1]
            return without_samples(self._maker(rows, reader.read(rows), random))
        rows = self._epoch.rows[draws]
        if not self._is_sequential:
            return self._maker(rows, reader.read(rows), random)
        if self._ahead is None:
            self._ahead = self._read_ahead_from(step)
        return self._maker(rows, self._ahead.read(draws), random)

    def _draws(self, step: int) -> Ints:
        span = self._epoch.draws(step, self._rank)
        return np.arange(span.start, span.stop)

    def _read_ahead_from(self, first: int) -> ReadAhead:
        # A DataLoader deals the steps to its workers in turn.
        worker = get_worker_info()
        own = range(first, len(self._epoch.table), worker.num_workers if worker else 1)
        draws = np.concatenate([self._draws(step) for step in own])
        return ReadAhead(self._maker.reader, draws, self._epoch.rows, self._epoch.laps)
