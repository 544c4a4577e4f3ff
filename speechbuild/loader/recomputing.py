"""Computes a sample's features again from its augmented audio, with the dataset's own settings.

dataset.json gives only the names and settings of steps. The code is that of an installed plugin,
or of the loader's `plugins`, and only a step that lists a field in `after_augmentation` is made.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.random import Generator
from numpy.typing import NDArray

from speechbuild.api.step import Array, Drop, Step, is_batched, written_names
from speechbuild.audio import Audio
from speechbuild.dataset.format import member_name, scores_in
from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import SampleDict
from speechbuild.loader.augmentation import CLEAN_PREFIX
from speechbuild.loader.options import Options, parse_options
from speechbuild.registry import PluginError, Registry

#: How far a stored array may be from its step's result, on average, as a share of its values.
#: This allows for float16, and for a build on a GPU.
_TOLERANCE = 2e-3
#: The share of the values that may differ by any amount, as a pitch does on another machine.
_OUTLIERS = 0.02


class _BuildStep(NamedTuple):
    """A step as dataset.json records it, with the installed class of its name."""

    cls: type[Step]
    settings: dict[str, Any]


class Recomputer:
    """Makes the wanted fields match augmented audio. Raises ValueError for one that cannot."""

    def __init__(self, dataset: DatasetReader, wanted: Collection[str], options: Options) -> None:
        self._described = dataset.info["fields"]
        if "audio" in options.keep_clean:
            raise ValueError(
                f"keep_clean: for the stored audio, add '{CLEAN_PREFIX}audio' to `fields`"
            )
        names = set(wanted).difference(["audio"], options.keep_clean)
        scores = sorted(names.intersection(scores_in(dataset.info)))
        if scores:
            raise ValueError(
                f"augment: {scores[0]!r} rates the clean audio. Leave it out of `fields`, or give "
                f"keep_clean={scores} to have it as it is stored."
            )
        steps = list(_installed_steps(dataset, options))
        fields_by_step = defaultdict(list)
        for name in sorted(names.intersection(self._described)):
            writer = self._find_step(name, steps)
            if writer is not None:
                fields_by_step[steps.index(writer)].append(name)
        #: Each prepared step, with the fields that are taken from it.
        self._steps = [
            (self._prepare(steps[number], fields), fields)
            for number, fields in fields_by_step.items()
        ]
        #: The fields that need not be read. One that some samples lack is read, to tell which.
        self.replaced: set[str] = set()
        for step, fields in self._steps:
            for name in fields:
                has_array = _has_array(dataset, name)
                self._check_against_stored(dataset, step, name, np.flatnonzero(has_array))
                if has_array.all():
                    self.replaced.add(name)

    def recompute(self, sample: SampleDict, random: Generator) -> SampleDict:
        """Return the sample with the features of its audio, in the types that are stored."""
        changed = dict(sample)
        for step, fields in self._steps:
            own = [name for name in fields if name in self.replaced or sample[name] is not None]
            if not own:
                continue
            computed = _run(step, sample, seed=int(random.integers(1 << 63)))
            with np.errstate(over="raise"):
                for name in own:
                    changed[name] = np.asarray(computed[name], self._described[name]["dtype"])
        return changed

    def _find_step(self, name: str, steps: list[_BuildStep]) -> _BuildStep | None:
        """Return the step that computes an array again, or None if the stored array stays true."""
        writers = [
            step
            for step in steps
            if step.cls.after_augmentation.get(name) == "recompute"
            and name in written_names(_make(step, name))
        ]
        if any(step != writers[0] for step in writers):
            raise _refusal(name, "the recipe computes it with several settings")
        if writers:
            return writers[0]
        is_kept = any(step.cls.after_augmentation.get(name) == "keep" for step in steps)
        if is_kept or self._described[name].get("vocabulary"):
            return None
        raise _refusal(name, "it may come from the clean audio, and no step computes it again")

    def _prepare(self, recorded: _BuildStep, fields: list[str]) -> Step:
        arrays = {
            name: Array(name, hop_length=field.get("hop_length"))
            for name, field in self._described.items()
        }
        step = _make(recorded, fields[0]).prepare(self._described["audio"]["rate"])
        step = step.prepare_beside(arrays).prepare_to_recompute(fields)
        step.setup("cpu")
        return step

    def _check_against_stored(
        self, dataset: DatasetReader, step: Step, name: str, rows: NDArray[np.intp]
    ) -> None:
        """Refuse a step that does not give the stored array for a clean clip of each source.

        A later step may have normalised the array, or the build had another step of this name.
        """
        sources = dataset.index_reader.read_codes("source")[1][rows]
        for row in rows[np.unique(sources, return_index=True)[1]]:
            sample = dataset.read(row, ["audio", name])
            first, second = (_run(step, sample, seed)[name] for seed in (0, 1))
            if not _agree(sample[name], first, second):
                raise _refusal(
                    name, f"the step `{step.name}` alone does not give what {sample['id']!r} has"
                )


def _installed_steps(dataset: DatasetReader, options: Options) -> Iterator[_BuildStep]:
    registry = Registry(file.expanduser().absolute() for file in options.plugins)
    for record in dataset.info["provenance"]["steps"]:
        with suppress(PluginError):
            yield _BuildStep(registry.find(Step, record["name"]), record["settings"])


def _make(recorded: _BuildStep, field: str) -> Step:
    try:
        return parse_options(recorded.cls, recorded.settings)
    except (TypeError, ValueError):
        cause = f"the installed step `{recorded.cls.name}` does not take the dataset's settings"
        raise _refusal(field, cause) from None


def _run(step: Step, sample: SampleDict, seed: int) -> Mapping[str, Any]:
    """Return a step's fields for one sample's audio."""
    inputs = {"audio": Audio(sample["audio"], sample["sample_rate"]), "seed": seed}
    if is_batched(step):
        (outcome,) = step.process_batch(**{name: [inputs[name]] for name in step.reads})
    else:
        outcome = step.process(**{name: inputs[name] for name in step.reads})
    if isinstance(outcome, Drop):
        raise outcome
    if not isinstance(outcome, Mapping):
        raise TypeError(f"{step.name}: a step that recomputes should return a dict")
    return outcome


def _has_array(dataset: DatasetReader, name: str) -> NDArray[np.bool]:
    """Return whether each sample has an array."""
    has_array, first = np.zeros(len(dataset), bool), 0
    for table in dataset.scan_index("members"):
        members = table["members"].combine_chunks()
        is_own = pc.equal(members.flatten().field("name"), member_name(name, is_audio=False))
        has_array[first + np.asarray(members.value_parent_indices().filter(is_own))] = True
        first += len(table)
    return has_array


def _agree(stored: NDArray[Any], first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Tell whether an array is a step's result, given the step's results for two seeds."""
    if stored.shape != first.shape:
        return False
    stored, first, second = (np.asarray(each, np.float64) for each in (stored, first, second))
    by_chance = np.abs(first - second).mean()
    allowed = _TOLERANCE * np.abs(stored).mean() + 2 * by_chance
    errors = np.sort(np.abs(stored - first), axis=None)
    return bool(errors[: len(errors) - int(_OUTLIERS * len(errors))].mean() <= allowed)


def _refusal(name: str, cause: str) -> ValueError:
    return ValueError(
        f"augment: {name!r} cannot follow the augmented audio: {cause}. Give `fields` without it. "
        f"To have it as it is stored, as for a clean target, give keep_clean=[{name!r}]."
    )
