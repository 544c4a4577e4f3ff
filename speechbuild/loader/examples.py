"""A dataset with the loader's options, for a trainer that draws its own batches.

Such a trainer may remove from each item the keys that its model does not take, before it collates.
So the items must have the model's names already. They are made a batch at a time, through torch's
`__getitems__`, by the code that makes the loader's batches.
"""

import operator
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, SupportsIndex

import numpy as np
import torch

from speechbuild.api.step import Array
from speechbuild.dataset.format import is_training_split
from speechbuild.dataset.reader import DatasetReader
from speechbuild.loader.augmentation import find_clean_copies
from speechbuild.loader.batches import BatchMaker
from speechbuild.loader.collation import Batch
from speechbuild.loader.held_out import refuse_held_out
from speechbuild.loader.loader import Loader
from speechbuild.loader.options import Batching
from speechbuild.loader.trainer_phase import ReadByTrainer
from speechbuild.loader.transforms import parse_loader_options

Example = dict[str, Any]

#: The options that decide the order of the samples or who reads them, and not what a batch holds.
_SAMPLING_OPTIONS = (
    *Batching.model_fields,
    *("weights", "access", "rank", "world_size", "if_changed"),
    *("num_workers", "pin_memory", "multiprocessing_context"),
)


class Examples(torch.utils.data.Dataset[Example], ReadByTrainer):
    """A sequence whose items are the rows of the loader's batches. Make it with `open_dataset`."""

    def __init__(self, dataset: DatasetReader, **options: Any) -> None:
        #: The samples as they are stored, in the same order.
        self.dataset = dataset
        #: The loader's options, as they were given.
        self.options = options
        sized = options | {"batch_size": options.get("batch_size") or 1}
        parsed, transforms = parse_loader_options(sized)
        self.training = parsed.training
        if self.training is None:
            self.training = dataset.split is None or is_training_split(dataset.split)
        self._may_be_trained_on = bool(parsed.training)
        self._seed = parsed.seed
        self._has_id = "id" in (parsed.fields or ())
        self._fields = parsed.fields
        #: Whether an option makes a model's inputs. The stored fields are then left out by default.
        self.has_model_inputs = any(each.model_inputs for each in transforms)
        if self._fields is None and self.has_model_inputs:
            self._fields = ()
        parsed = parsed.model_copy(update={"fields": self._fields})
        self._maker = BatchMaker(dataset, parsed, transforms, self.training)
        self._pad_values = {name: field["pad"] for name, field in dataset.info["fields"].items()}
        for name, original in find_clean_copies(dataset, self._fields or ()).items():
            self._pad_values[name] = self._pad_values[original]
        for transform in transforms:
            arrays = [field for field in transform.writes if isinstance(field, Array)]
            self._pad_values.update({array.name: array.pad for array in arrays})
            self._pad_values.update(transform.model_inputs)
        self._pad_values.update(parsed.pad)

    def __len__(self) -> int:
        return len(self.dataset)

    def __iter__(self) -> Iterator[Example]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<Examples of {self.dataset!r} with {', '.join(self.options) or 'no options'}>"

    def __getitem__(self, row: SupportsIndex) -> Example:
        """Return one example, without padding."""
        return self._read([row])[0]

    def __getitems__(self, rows: Sequence[SupportsIndex]) -> list[Example]:
        """Return the examples of one batch, padded alike. A torch DataLoader calls this."""
        for name in _SAMPLING_OPTIONS:
            if self.options.get(name) is not None:
                raise ValueError(
                    f"`{name}` would have no effect, since another sampler is drawing the batches. "
                    "Leave it out, or use `loader()` or the Trainer of docs/reference/loader.md."
                )
        return self._read(rows)

    def collate(self, examples: Sequence[Mapping[str, Any]]) -> Batch:
        """Return the examples as one batch with just their keys. This suits `data_collator`."""
        batch: Batch = {}
        for name in examples[0]:
            values = [example[name] for example in examples]
            if isinstance(values[0], torch.Tensor):
                batch[name] = _stack(values, self._pad_values.get(name, 0))
            else:
                batch[name] = values
        return batch

    def split_batch(self, batch: Batch) -> list[Example]:
        """Return the examples in one of the loader's batches.

        They have `id` only if `fields` names it, since no model takes it.
        """
        names = [name for name in batch if name != "id" or self._has_id]
        return [{name: batch[name][row] for name in names} for row in range(len(batch["id"]))]

    def loader(self, batch_size: int | str | None = None, **options: Any) -> Loader:
        """Return a loader of bucketed batches. These options replace those of `open_dataset`."""
        if batch_size is not None:
            options["batch_size"] = batch_size
        return Loader(self.dataset, **self.options | {"fields": self._fields} | options)

    def for_evaluation(self) -> Self:
        """Return the examples without augmentation, and without the options of sampling."""
        kept = {name: each for name, each in self.options.items() if name not in _SAMPLING_OPTIONS}
        if not self.training and len(kept) == len(self.options):
            return self
        return type(self)(self.dataset, **kept | {"training": False})

    def check_for_training(self) -> None:
        """Raise ValueError if held-out clips would be trained on because no split was opened."""
        if not self._may_be_trained_on:
            refuse_held_out(self.dataset)
            self._may_be_trained_on = True

    @cached_property
    def _evaluation_maker(self) -> BatchMaker:
        return self.for_evaluation()._maker

    def _read(self, rows: Sequence[SupportsIndex]) -> list[Example]:
        phase, maker = self._find_trainer_phase(), self._maker
        if phase == "training":
            self.check_for_training()
        elif phase == "evaluation":
            maker = self._evaluation_maker
        places = [range(len(self))[operator.index(row)] for row in rows]
        # A trainer tells neither the epoch nor the step. But its batches differ between epochs,
        # and are the same after resuming.
        random = np.random.default_rng([self._seed, len(places), *places])
        return self.split_batch(maker(maker.reader.read(np.array(places)), random))


def _stack(tensors: Sequence[torch.Tensor], pad_value: float) -> torch.Tensor:
    """Return the tensors as the rows of one, padded at the end of every axis."""
    shapes = {tensor.shape for tensor in tensors}
    if len(shapes) == 1:
        return torch.stack(list(tensors))
    # An array that a lone sample lacks has one axis, of length 0.
    filled = [tensor for tensor in tensors if tensor.numel()] or tensors
    shape = [max(sizes) for sizes in zip(*(tensor.shape for tensor in filled), strict=True)]
    padded = filled[0].new_full((len(tensors), *shape), pad_value)
    for row, tensor in enumerate(tensors):
        if tensor.numel():
            padded[row][tuple(slice(size) for size in tensor.shape)] = tensor
    return padded
