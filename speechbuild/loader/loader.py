"""The loader: one rank's share of each epoch, and its place in it."""

import warnings
from collections.abc import Generator, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from speechbuild.dataset.format import is_training_split
from speechbuild.dataset.reader import DatasetReader
from speechbuild.digests import digest_blocks
from speechbuild.errors import DatasetError
from speechbuild.loader.batches import BatchMaker
from speechbuild.loader.buckets import bucket_dataset
from speechbuild.loader.collation import Batch
from speechbuild.loader.dataloader_parts import (
    StepBatchSampler,
    StepDataset,
    StepSampler,
    only_batch,
)
from speechbuild.loader.epoch_batches import EpochBatches
from speechbuild.loader.epoch_plan import EpochPlan, EpochPlanner
from speechbuild.loader.preparing import Preparable
from speechbuild.loader.ranks import find_rank
from speechbuild.loader.transforms import parse_loader_options
from speechbuild.loader.weights import weigh_samples


class Loader(Preparable):
    """Iterates over one epoch. Make it with `Dataset.loader`."""

    #: How many batches of this epoch were handed out.
    _step: int
    #: Whether the next iteration goes on from `_step`, as it does after `load_state_dict`.
    _is_resuming: bool
    #: How many workers this epoch's plan is for. A loaded state may be from another number.
    _planned_workers: int
    #: The epoch at whose end a loaded state was, if the loader has gone on to the next.
    _ended_epoch: int | None

    def __init__(self, dataset: DatasetReader, **given: Any) -> None:
        options, transforms = parse_loader_options(given)
        self._dataset = dataset
        self._options = options
        self.rank, self.world_size = find_rank(options.rank, options.world_size)
        if options.training is not None:
            self.training = options.training
        else:
            self.training = dataset.split is None or is_training_split(dataset.split)
        if options.weights is not None and not self.training:
            raise ValueError("evaluation sees each sample once, and so takes no `weights`")
        self._maker = BatchMaker(dataset, options, transforms, self.training)
        lengths = dataset.index_reader.read_numbers("duration")
        if options.segment:
            lengths = options.segment / dataset.index_reader.read_numbers("sample_rate")
        weights = None
        if options.weights is not None:
            weights = weigh_samples(dataset.index_reader, options.weights)
        self._planner = EpochPlanner(
            buckets=bucket_dataset(dataset, lengths, options, self.world_size),
            lengths=lengths,
            ranks=self.world_size,
            seed=options.seed,
            training=self.training,
            weights=weights,
            shards=self._maker.reader.shards if options.access == "sequential" else None,
        )
        self._steps = self._planner.steps
        self.epoch = 0
        self._rewind()
        # A DataLoader's parts, by its names for them, since Accelerate copies them from here.
        self.dataset = StepDataset(len(dataset), self._iterate_from)
        self.collate_fn, self.prefetch_factor, self.drop_last = only_batch, None, False

    def __len__(self) -> int:
        """Return the steps of a whole epoch: the same for every rank and every epoch."""
        return self._steps

    @property
    def repeated(self) -> int:
        """How many samples this epoch adds, over all ranks, to give each the same steps."""
        return self._plan_epoch().repeated

    @property
    def sampler(self) -> StepSampler:
        """A sampler of the steps. Lightning calls `set_epoch` on this, and never on a loader."""
        return StepSampler(self)

    @property
    def end_of_dataloader(self) -> bool:
        """Whether the epoch's last batch was handed out. Accelerate then stops accumulating."""
        return self._step == self._steps

    @property
    def batch_sampler(self) -> StepBatchSampler:
        """The steps that index `dataset`."""
        return StepBatchSampler(self)

    @property
    def generator(self) -> torch.Generator:
        """A new generator. A DataLoader without one would draw from that of the model's dropout."""
        return torch.Generator()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch to iterate over. A loaded state of this epoch keeps its place."""
        if epoch < 0:
            raise ValueError(f"the epoch should be 0 or more, not {epoch}")
        if epoch != self.epoch:
            has_ended = epoch == self._ended_epoch
            self.epoch = int(epoch)
            self._rewind()
            if has_ended:
                self._seek(self._steps)

    def __iter__(self) -> Generator[Batch, None, None]:
        # A generator, since Lightning asks for the iterator before it sets the epoch.
        if not self._is_resuming:
            self._rewind()
        self._is_resuming, self._ended_epoch = False, None
        if self._accelerator is None:
            yield from self._read_batches()
        else:
            yield from self._hand_to_accelerator(self._read_batches())
            self.set_epoch(self.epoch + 1)

    def _iterate_from(self, step: int) -> Generator[Batch, None, None]:
        self._seek(step)
        return iter(self)

    def _read_batches(self) -> Iterator[Batch]:
        options, steps = self._options, range(self._step, self._steps)
        context = options.multiprocessing_context if options.num_workers else None
        batches = DataLoader(
            self._plan_batches(),
            batch_size=None,
            sampler=steps,
            collate_fn=_unchanged,
            num_workers=options.num_workers,
            pin_memory=options.pin_memory,
            multiprocessing_context=context,
            generator=self.generator,
        )
        for step, batch in enumerate(batches, steps.start + 1):
            self._step = step
            if isinstance(batch, DatasetError):
                raise batch
            yield batch

    def state_dict(self) -> dict[str, Any]:
        """Return the loader's place, by the batches handed out. It is the same on every rank."""
        return {
            "fingerprint": self._dataset.info["fingerprint"],
            "settings": self._settings,
            "epoch": self.epoch,
            "step": self._step,
            "steps": self._steps,
            "lanes": self._planned_workers,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration go on from a saved state, without reading what it skips."""
        if not state.keys() >= self.state_dict().keys():
            raise ValueError(f"this is not the state of a speechbuild loader: {state!r:.100}")
        step = state["step"]
        changed = [
            name for name, own in self._settings.items() if state["settings"].get(name) != own
        ]
        fingerprint = self._dataset.info["fingerprint"]
        if state["fingerprint"] != fingerprint:
            self._fail_or_warn(
                DatasetError,
                f"the state is of another dataset than {self._dataset.path}, or that was rebuilt: "
                f"its fingerprint was {state['fingerprint']}, and is now {fingerprint}",
            )
        elif changed and 0 < step < state["steps"]:
            self._fail_or_warn(
                ValueError, f"the state is from within an epoch, and its {changed[0]} differed"
            )
        self.epoch = state["epoch"]
        self._rewind()
        if step == state["steps"] and self._accelerator is not None:
            # As after iterating to the end, since a program for Accelerate may never set the epoch.
            self._ended_epoch = self.epoch
            self.epoch += 1
        elif step == state["steps"]:
            self._seek(self._steps)
        elif state["fingerprint"] == fingerprint and not changed:
            self._seek(step)
            self._planned_workers = state["lanes"]

    def _fail_or_warn(self, error: type[Exception], cause: str) -> None:
        if self._options.if_changed == "fail":
            raise error(f"{cause}. With if_changed='restart', an unfinished epoch starts again.")
        warnings.warn(f"{cause}. An unfinished epoch starts again.", stacklevel=3)

    def _seek(self, step: int) -> None:
        self._step = step
        self._is_resuming = True

    def _rewind(self) -> None:
        self._step = 0
        self._ended_epoch = None
        self._is_resuming = False
        self._planned_workers = max(1, self._options.num_workers)

    @property
    def _seeding_epoch(self) -> int:
        """The epoch that seeds the order and the transforms. Evaluation repeats its first."""
        return self.epoch if self.training else 0

    def _plan_epoch(self) -> EpochPlan:
        return self._planner.plan_epoch(self._seeding_epoch, self._planned_workers)

    def _plan_batches(self) -> EpochBatches:
        seed = self._options.seed, self._seeding_epoch, self.rank
        is_sequential = self._options.access == "sequential"
        return EpochBatches(self._maker, self._plan_epoch(), self.rank, seed, is_sequential)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """All that decides an epoch's plan. An error names the first of these that differs."""
        buckets, weights, options = self._planner.buckets, self._planner.weights, self._options
        keys = (table["key"].to_pylist() for table in self._dataset.scan_index("key"))
        # Saved states have the digest of these numbers as 64-bit integers.
        numbers = (each.astype(np.int64) for each in np.array_split(buckets.numbers, 64))
        return {
            "world_size": self.world_size,
            "seed": options.seed,
            "training": self.training,
            "access": options.access,
            "selection": digest_blocks("".join(each).encode() for each in keys),
            "weights": digest_blocks(each.tobytes() for each in weights or ()),
            "batching": digest_blocks(each.tobytes() for each in chain(numbers, [buckets.sizes])),
        }


def _unchanged(batch: Any) -> Any:
    return batch
