"""The loader: one rank's share of each epoch, and its place in it."""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from speechbuild.dataset.reader import Dataset
from speechbuild.digests import digest_blocks
from speechbuild.errors import DatasetError
from speechbuild.loader.batches import BatchMaker
from speechbuild.loader.buckets import buckets_of
from speechbuild.loader.collation import Batch
from speechbuild.loader.mixing import mix_of
from speechbuild.loader.options import Options, parsed
from speechbuild.loader.parts import StepBatchSampler, StepDataset, StepSampler, only_batch
from speechbuild.loader.plan import Epoch, Planner
from speechbuild.loader.ranks import find_rank
from speechbuild.loader.steps import EpochSteps


class Loader:
    """Iterates over one epoch. Make it with `Dataset.loader`."""

    #: The batches of this epoch that were handed out, and whether a loaded state says so.
    _step: int
    _is_resuming: bool

    def __init__(self, dataset: Dataset, **given: Any) -> None:
        self._dataset = dataset
        self._options = options = parsed(Options, given)
        self.rank, self.world_size = find_rank(options.rank, options.world_size)
        is_held_out = not (dataset.split or "train").startswith("train")
        self.training = not is_held_out if options.training is None else options.training
        if options.weights is not None and not self.training:
            raise ValueError("evaluation sees each sample once, and so takes no `weights`")
        self._maker = BatchMaker(dataset, options)
        lengths = np.asarray(dataset.index["duration"])
        if options.segment:
            lengths = options.segment / np.asarray(dataset.index["sample_rate"])
        self._planner = Planner(
            buckets_of(dataset, lengths, options, self.world_size),
            lengths,
            self.world_size,
            options.seed,
            self.training,
            None if options.weights is None else mix_of(dataset.index, options.weights),
            self._maker.reader.shards if options.access == "sequential" else None,
        )
        self._steps = self._planner.steps
        self.epoch = 0
        self._rewind()
        # A DataLoader's settings, by its names for them, since Accelerate copies them from here.
        self.num_workers, self.pin_memory = options.num_workers, options.pin_memory
        self.multiprocessing_context = options.multiprocessing_context if self.num_workers else None
        self.collate_fn, self.prefetch_factor, self.drop_last = only_batch, None, False

    def __len__(self) -> int:
        """The steps of a whole epoch: the same for every rank and every epoch."""
        return self._steps

    @property
    def repeated(self) -> int:
        """How many samples this epoch adds, over all ranks, to give each the same steps."""
        return self._plan().repeated

    @property
    def sampler(self) -> StepSampler:
        """Lightning calls `set_epoch` on this, and never on a loader itself."""
        return StepSampler(self)

    @property
    def dataset(self) -> StepDataset:
        """The batches by step, for Accelerate's `skip_first_batches`."""
        return StepDataset(self)

    @property
    def batch_sampler(self) -> StepBatchSampler:
        """The steps that index `dataset`."""
        return StepBatchSampler(self)

    @property
    def generator(self) -> torch.Generator:
        """A DataLoader without one would draw from the generator that the model's dropout uses."""
        return torch.Generator()

    def set_epoch(self, epoch: int) -> None:
        """A loaded state holds if this is its epoch."""
        if epoch < 0:
            raise ValueError(f"the epoch should be 0 or more, not {epoch}")
        if epoch != self.epoch:
            self.epoch = int(epoch)
            self._rewind()

    def __iter__(self) -> Iterator[Batch]:
        # A generator, since Lightning asks for the iterator before it sets the epoch.
        if not self._is_resuming:
            self._rewind()
        self._is_resuming = False
        steps = range(self._step, self._steps)
        batches = DataLoader(
            self._plan_steps(),
            batch_size=None,
            sampler=steps,
            collate_fn=_unchanged,
            num_workers=self.num_workers,
            pin_memory=self.pin_memory,
            multiprocessing_context=self.multiprocessing_context,
            generator=self.generator,
        )
        for self._step, batch in enumerate(batches, steps.start + 1):
            if isinstance(batch, DatasetError):
                raise batch
            yield batch

    def state_dict(self) -> dict[str, Any]:
        """Counts the batches that were handed out. It is the same on every rank."""
        return {
            "fingerprint": self._dataset.info["fingerprint"],
            "settings": self._settings,
            "epoch": self.epoch,
            "step": self._step,
            "steps": self._steps,
            "lanes": self._lanes,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next iteration goes on from there, and reads nothing that it skips."""
        if not state.keys() >= self.state_dict().keys():
            raise ValueError(f"this is not the state of a speechbuild loader: {state!r:.100}")
        step, lanes = state["step"], state["lanes"]
        changed = [
            name for name, own in self._settings.items() if state["settings"].get(name) != own
        ]
        fingerprint = self._dataset.info["fingerprint"]
        if state["fingerprint"] != fingerprint:
            self._object(
                DatasetError,
                f"the state is of another dataset than {self._dataset.path}, or that was rebuilt: "
                f"its fingerprint was {state['fingerprint']}, and is now {fingerprint}",
            )
        elif changed and 0 < step < state["steps"]:
            self._object(
                ValueError, f"the state is from within an epoch, and its {changed[0]} differed"
            )
        self.epoch = state["epoch"]
        self._rewind()
        if step == state["steps"]:
            self._step, self._is_resuming = self._steps, True
        elif state["fingerprint"] == fingerprint and not changed:
            self._step, self._lanes, self._is_resuming = step, lanes, True

    def _object(self, error: type[Exception], cause: str) -> None:
        if self._options.if_changed == "fail":
            raise error(f"{cause}. With if_changed='restart', an unfinished epoch starts again.")
        warnings.warn(f"{cause}. An unfinished epoch starts again.", stacklevel=3)

    def _rewind(self) -> None:
        self._step, self._is_resuming = 0, False
        self._lanes = max(1, self._options.num_workers)

    def _plan_number(self) -> int:
        return self.epoch if self.training else 0

    def _plan(self) -> Epoch:
        return self._planner.epoch(self._plan_number(), self._lanes)

    def _plan_steps(self) -> EpochSteps:
        seed = self._options.seed, self._plan_number(), self.rank
        is_sequential = self._options.access == "sequential"
        return EpochSteps(self._maker, self._plan(), self.rank, seed, is_sequential)

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """All that decides the plan, in the order in which to blame it."""
        planner, options = self._planner, self._options
        keys = self._dataset.index["key"]
        return {
            "world_size": self.world_size,
            "seed": options.seed,
            "training": self.training,
            "access": options.access,
            "selection": digest_blocks("".join(each.to_pylist()).encode() for each in keys.chunks),
            "weights": digest_blocks(each.tobytes() for each in planner.mix or ()),
            "batching": digest_blocks(each.tobytes() for each in planner.buckets[:2]),
        }


def _unchanged(batch: Any) -> Any:
    return batch
