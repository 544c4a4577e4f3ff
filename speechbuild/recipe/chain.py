"""Follows the fields through a recipe's steps, and refuses a chain that cannot work."""

import inspect
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from speechbuild.api.plugin import Plugin
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Array, Step, is_batched, written_names
from speechbuild.dataset.format import RESERVED_FIELDS
from speechbuild.errors import BuildError, describe, suggest
from speechbuild.recipe.model import Entry, Recipe, StepEntry
from speechbuild.recipe.schema import Only

_ALWAYS_THERE = frozenset({"id", "source", "split", "recording", "seed"})
_COME_WITH_AUDIO = frozenset({"duration", "sample_rate"})
_ADVICE = {
    "audio": "Put `resample` before it.",
    **dict.fromkeys(_COME_WITH_AUDIO, "Put `resample` before it."),
    "text_tokens": "Add the `text` step.",
    "fbank": "Add the `fbank` step.",
}


@dataclass(frozen=True)
class Chain:
    #: Prepared, and so ready to run.
    steps: list[Step]
    #: The arrays that reach the shards, with their rates worked out.
    arrays: dict[str, Array]
    #: The registered statistics whose fields this chain provides.
    statistics: list[Statistic]


def follow_chain(recipe: Recipe, columns: Collection[str]) -> Chain:
    """`columns` are the fields that the sources give."""
    available = {*_ALWAYS_THERE, *columns}
    from_audio = {"audio"}
    arrays: dict[str, Array] = {}
    sample_rate = None
    steps = []
    for position, entry in enumerate(recipe.steps):
        _check_inputs(entry, available, recipe.steps[position + 1 :])
        step = _prepare(entry, sample_rate)
        _check_declarations(entry, step)
        written = written_names(step)
        if "recording" in written and "audio" in available:
            raise entry.error("it cuts recordings that are already decoded. Move it to the top.")
        if "audio" in written:
            if stale := sorted(from_audio & arrays.keys()):
                raise entry.error(
                    f"it rewrites the audio after {stale[0]!r} was computed from it. "
                    f"Move it above the step that writes {stale[0]!r}."
                )
            sample_rate = _rate_after(entry, step, sample_rate, "audio" in available)
            available |= _COME_WITH_AUDIO
        if from_audio & {*step.reads, *step.optional_reads}:
            from_audio.update(written)
        arrays = {name: array for name, array in arrays.items() if name not in written}
        for array in step.writes:
            if isinstance(array, Array):
                rate = sample_rate / array.hop_length if sample_rate and array.hop_length else None
                arrays[array.name] = replace(array, rate=array.rate or rate)
        available.update(written)
        steps.append(step)
    if "audio" not in available:
        raise recipe.steps[0].error("no step decodes the audio. Begin with `resample`.")
    for check in recipe.checks:
        _check_inputs(check, available, [])
    statistics = [
        cls()
        for cls in recipe.statistics
        if not any(setting.is_required() for setting in cls.model_fields.values())
    ]
    statistics = [each for each in statistics if available >= set(each.reads)]
    known = [each.name for each in statistics]
    for entry, step in zip(recipe.steps, steps, strict=True):
        for array in step.writes:
            if isinstance(array, Array) and array.vocabulary not in (None, *known):
                raise entry.error(f"no statistic {array.vocabulary!r} applies to {array.name!r}")
    return Chain(steps, arrays, statistics)


def _check_inputs(entry: Entry[Plugin], available: set[str], later: list[StepEntry]) -> None:
    plugin = entry.plugin
    if isinstance(plugin.reads, str):
        raise entry.error(f"`reads` should be a tuple, as in ({plugin.reads!r},)")
    asked = plugin.statistics if isinstance(plugin, Step) else ()
    for name in [*plugin.reads, *(name for each in asked for name in each.reads)]:
        if name in available:
            continue
        advice = _ADVICE.get(name) or suggest(name, available)
        for other in reversed(later):
            if name in written_names(other.plugin):
                advice = f"Move it below `{other.label}`."
        raise entry.error(f"it reads {name!r}, which no source or earlier step provides. {advice}")


def _prepare(entry: StepEntry, sample_rate: int | None) -> Step:
    try:
        return entry.plugin.prepare(sample_rate)
    except ValueError as error:
        raise entry.error(str(error)) from None
    except Exception as error:
        raise BuildError(f"{entry.where}: {entry.label}: {describe(error)}") from error


def _check_declarations(entry: StepEntry, step: Step) -> None:
    if isinstance(step.writes, str | Array):
        raise entry.error(f"`writes` should be a tuple, as in ({step.writes!r},)")
    for name in written_names(step):
        if name in RESERVED_FIELDS - {"audio", "recording"}:
            raise entry.error(f"it writes {name!r}, which is speechbuild's own. Rename the field.")
        # WebDataset lower-cases member names and splits them at dots.
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
            raise entry.error(f"it writes {name!r}; field names take a-z, 0-9 and '_'")
    if not is_batched(step) and type(step).process is Step.process:
        raise entry.error("the class defines neither `process` nor `process_batch`")
    method = step.process_batch if is_batched(step) else step.process
    names = [*step.reads, *step.optional_reads, *(each.name for each in step.statistics)]
    try:
        inspect.signature(method).bind(**dict.fromkeys(names))
    except TypeError as error:
        raise entry.error(
            f"`{method.__name__}` should take the arguments ({', '.join(names)}): {error}"
        ) from None


def _rate_after(entry: StepEntry, step: Step, before: int | None, had_audio: bool) -> int | None:
    after = step.output_sample_rate or before
    leaves_some_unchanged = had_audio and entry.only != Only()
    return None if leaves_some_unchanged and after != before else after
