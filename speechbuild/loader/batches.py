"""Makes a batch from stored samples: decides which fields to read, transforms, and collates."""

import random as standard_random
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from functools import partial
from typing import Any, SupportsIndex

import numpy as np
import torch
from numpy.random import Generator

from speechbuild.api.step import Array, written_names
from speechbuild.api.transform import Augmentation, Transform
from speechbuild.dataset.format import scores_in
from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import SampleDict
from speechbuild.errors import DatasetError, suggest
from speechbuild.loader.augmentation import changes_audio, find_clean_copies
from speechbuild.loader.collation import Batch, Collator
from speechbuild.loader.held_out import refuse_held_out
from speechbuild.loader.options import Options
from speechbuild.loader.reading import FieldReader
from speechbuild.loader.recomputing import Recomputer
from speechbuild.loader.segments import Segmenter, uncuttable_fields
from speechbuild.loader.transforms import choose_transforms

# Where the loader's own changes to a sample stand among the transforms. See `Transform.order`.
_AUGMENTED_AUDIO_ORDER = -2
_RECOMPUTING_ORDER = -1
_SEGMENT_ORDER = 60
_FUNCTION_ORDER = 100

Change = Callable[[SampleDict, Generator], SampleDict]


class BatchMaker:
    """Turns the samples that `reader` gives into a batch."""

    def __init__(
        self, dataset: DatasetReader, options: Options, chosen: Sequence[Transform], training: bool
    ) -> None:
        self._dataset = dataset
        self._options = options
        self._training = training
        self._chosen = chosen
        self._transforms = [each for each in chosen if training or not each.training_only]
        augments = any(isinstance(each, Augmentation) and each.training_only for each in chosen)
        if training and options.training is None and augments:
            refuse_held_out(dataset, "`augment` would change")
        self._copies = find_clean_copies(dataset, options.fields or ())
        fields = _choose_fields(dataset, options, self._transforms, self._copies)
        for transform in self._transforms:
            transform.setup(dataset, fields)
            dataset.require_fields(transform.reads, transform.name)
        stored = dataset.field_names
        _refuse_unknown(dataset, "keep_clean", options.keep_clean, stored)
        if not options.transform:
            # That function, unlike a plugin, does not declare the fields that it adds.
            written = [name for each in chosen for name in written_names(each)]
            _refuse_unknown(dataset, "pad", options.pad, {*stored, *written, *self._copies})

        in_batch = {"id", *fields, *self._copies}
        needed: set[str] = set()
        for transform in self._transforms:
            added = set(written_names(transform))
            if isinstance(transform, Augmentation):
                added.difference_update(stored)
            in_batch |= added
            needed.update(transform.reads, transform.optional_reads)
        changes: list[tuple[int, Change]] = [
            (_order_of(each), partial(_apply_transform, each)) for each in self._transforms
        ]
        fixed_lengths = {}
        if options.segment:
            segmenter = Segmenter(dataset, in_batch | needed, options.segment, self._copies)
            changes.append((_SEGMENT_ORDER, segmenter.cut))
            fixed_lengths = segmenter.lengths
            in_batch.add("audio")
            needed.add("audio")
        if options.transform:
            changes.append((_FUNCTION_ORDER, partial(_call_function, options.transform)))
        replaced: set[str] = set()
        if any(map(changes_audio, self._transforms)):
            recomputer = Recomputer(dataset, {*fields, *needed}, options)
            changes.append((_RECOMPUTING_ORDER, recomputer.recompute))
            needed.update(("audio", "sample_rate"))
            replaced = recomputer.replaced
        self._changes = [change for _, change in sorted(changes, key=lambda pair: pair[0])]

        in_sample = {"id", *fields, *needed}
        to_read = in_sample.intersection(stored).difference(replaced).union(self._copies.values())
        self.reader = FieldReader(dataset, to_read)
        self._sample_fields = [name for name in stored if name in in_sample]
        self._sample_fields += sorted(in_sample.difference(stored))
        self._not_in_batch = in_sample - in_batch
        declared = [
            field for each in self._transforms for field in each.writes if isinstance(field, Array)
        ]
        self._collate = Collator(dataset, options.pad, fixed_lengths, declared, self._copies)

    def __call__(self, stored: Sequence[SampleDict], random: Generator) -> Batch:
        with _seeding_global_generators(random) if self._options.transform else nullcontext():
            samples = self._transform(stored, random)
        extra_entries: Batch = {}
        for transform in self._transforms:
            extra_entries.update(transform.apply_batch(samples))
        for sample in samples:
            for name in self._not_in_batch:
                sample.pop(name, None)
        batch = self._collate(samples) | extra_entries
        for transform in self._transforms:
            batch.update(transform.finish_batch(batch, random))
        return batch

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if not self._options.plugins:
            return super().__reduce_ex__(protocol)
        # A spawned worker cannot import a class from a plugin file, so it starts from the options.
        settings = {"augment": self._options.augment}
        for each in self._chosen:
            if not isinstance(each, Augmentation):
                settings |= {name: getattr(each, name) for name in each.model_fields_set}
        return _remake, (self._dataset, self._options, settings, self._training)

    def _transform(self, stored: Sequence[SampleDict], random: Generator) -> list[SampleDict]:
        samples = [{name: each.get(name) for name in self._sample_fields} for each in stored]
        for name, original in self._copies.items():
            for sample, own in zip(samples, stored, strict=True):
                sample[name] = copy(own.get(original))
        # One change at a time over all samples, so that its code stays in the processor's cache.
        for change in self._changes:
            for number, sample in enumerate(samples):
                try:
                    samples[number] = change(sample, random)
                except Exception as error:
                    error.add_note(f"The transform failed on {stored[number]['id']!r}.")
                    raise
        return samples


def _remake(
    dataset: DatasetReader, options: Options, settings: Mapping[str, Any], training: bool
) -> BatchMaker:
    return BatchMaker(dataset, options, choose_transforms(settings, options.plugins), training)


def _choose_fields(
    dataset: DatasetReader,
    options: Options,
    transforms: Sequence[Transform],
    copies: Collection[str],
) -> list[str]:
    """Return the stored fields for a batch. By default, all that still match a changed sample."""
    if options.fields is not None:
        fields = [name for name in options.fields if name not in copies]
        _refuse_unknown(dataset, "fields", fields, dataset.field_names)
        return fields
    invalid = {name for transform in transforms for name in transform.invalidates}
    if any(map(changes_audio, transforms)):
        invalid |= scores_in(dataset.info).keys() - options.keep_clean
    if options.segment:
        invalid |= uncuttable_fields(dataset)
    return [name for name in dataset.field_names if name not in invalid]


def _refuse_unknown(
    dataset: DatasetReader, option: str, names: Iterable[str], known: Collection[str]
) -> None:
    for name in names:
        if name not in known:
            raise DatasetError(f"{option}: {dataset.path} has no {name!r}. {suggest(name, known)}")


def _order_of(transform: Transform) -> int:
    return _AUGMENTED_AUDIO_ORDER if changes_audio(transform) else transform.order


def _apply_transform(transform: Transform, sample: SampleDict, random: Generator) -> SampleDict:
    if isinstance(transform, Augmentation) and not transform.draw_turn(random):
        return sample
    changed = transform.apply(sample, random)
    if not isinstance(changed, Mapping):
        raise TypeError(f"{transform.name}: `apply` should return a dict, not {changed!r:.60}")
    written = written_names(transform)
    for name in changed:
        if name not in written:
            raise TypeError(f"{transform.name}: `apply` returned {name!r}, which `writes` lacks")
    is_augmented = "audio" in changed and isinstance(transform, Augmentation)
    if is_augmented and np.shape(changed["audio"]) != np.shape(sample["audio"]):
        raise ValueError(f"{transform.name}: an augmentation should keep the shape of `audio`")
    return {**sample, **changed}


def _call_function(
    function: Callable[[SampleDict], SampleDict], sample: SampleDict, random: Generator
) -> SampleDict:
    changed = function(sample)
    if not isinstance(changed, dict):
        raise TypeError(f"the transform should return the sample, not {changed!r:.60}")
    return changed


@contextmanager
def _seeding_global_generators(random: Generator) -> Iterator[None]:
    """Seed Python's, NumPy's and torch's generators, so that a resumed loader repeats its draws.

    Their states are restored afterwards, since a loader without workers shares them with the model.
    """
    python_state = standard_random.getstate()
    numpy_state = np.random.get_state()
    torch_state = torch.get_rng_state()
    seed = int(random.integers(1 << 32))
    standard_random.seed(seed)
    np.random.seed(seed ^ 1)
    torch.default_generator.manual_seed(seed ^ 2)
    try:
        yield
    finally:
        standard_random.setstate(python_state)
        np.random.set_state(numpy_state)
        torch.set_rng_state(torch_state)
