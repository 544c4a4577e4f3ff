"""Reads one rank's batch for any step of an epoch."""

import numpy as np
import torch
from torch.utils.data import get_worker_info

from speechbuild.errors import DatasetError
from speechbuild.loader.batches import BatchMaker
from speechbuild.loader.buckets import Ints
from speechbuild.loader.collation import Batch, without_samples
from speechbuild.loader.epoch_plan import EpochPlan
from speechbuild.loader.reading import ReadAhead


class EpochBatches(torch.utils.data.Dataset[Batch | DatasetError]):
    """The torch dataset that a worker is given. It is indexed by the step."""

    def __init__(
        self,
        maker: BatchMaker,
        epoch_plan: EpochPlan,
        rank: int,
        seed: tuple[int, ...],
        is_sequential: bool,
    ) -> None:
        self._maker = maker
        self._epoch_plan = epoch_plan
        self._rank = rank
        self._seed = seed
        self._is_sequential = is_sequential
        self._read_ahead: ReadAhead | None = None

    def __getitem__(self, step: int) -> Batch | DatasetError:
        """Return the batch, or a DatasetError, which torch would bury in a worker's traceback."""
        try:
            return self._read_batch(step)
        except DatasetError as error:
            return error

    def _read_batch(self, step: int) -> Batch:
        reader, rows = self._maker.reader, self._epoch_plan.rows
        draws = self._draws(step)
        random = np.random.default_rng([*self._seed, step])
        if not len(draws):
            # Evaluation has run out of samples for this rank. Any one shows the shapes.
            return without_samples(self._maker(reader.read(rows[:1]), random))
        if not self._is_sequential:
            return self._maker(reader.read(rows[draws]), random)
        if self._read_ahead is None:
            self._read_ahead = self._read_ahead_from(step)
        return self._maker(self._read_ahead.read(draws), random)

    def _draws(self, step: int) -> Ints:
        draws = self._epoch_plan.draws(step, self._rank)
        return np.arange(draws.start, draws.stop)

    def _read_ahead_from(self, first_step: int) -> ReadAhead:
        # A DataLoader deals the steps to its workers in turn.
        worker = get_worker_info()
        worker_count = worker.num_workers if worker else 1
        own_steps = range(first_step, len(self._epoch_plan.schedule), worker_count)
        draws = np.concatenate([self._draws(step) for step in own_steps])
        return ReadAhead(self._maker.reader, draws, self._epoch_plan.rows, self._epoch_plan.passes)
