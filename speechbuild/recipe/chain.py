"""Follows the fields through a recipe's steps, and refuses a chain that cannot work."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from speechbuild.api.models import NotDownloaded
from speechbuild.api.plugin import Plugin
from speechbuild.api.source import Utterance
from speechbuild.api.step import Array, Step, written_names
from speechbuild.errors import BuildError, RecipeError, describe, suggest
from speechbuild.recipe.declarations import check_declarations
from speechbuild.recipe.late_splits import find_splitting_step
from speechbuild.recipe.model import Entry, Recipe, StepEntry
from speechbuild.recipe.schema import Only
from speechbuild.recipe.statistics import FinalStatistics, vocabulary_name

_ALWAYS_THERE = frozenset({"id", "source", "split", "recording", "seed"})
_COME_WITH_AUDIO = frozenset({"duration", "sample_rate"})
_LARGEST_FLOAT16 = 65504
_ADVICE = {
    **dict.fromkeys(("audio", *_COME_WITH_AUDIO), "Put `resample` before it."),
    "text_tokens": "Add the `text` step.",
    "fbank": "Add the `fbank` step.",
}


class Chain:
    """Prepares a recipe's steps in order, and checks that each gets the fields that it reads.

    `columns` has the fields that each source gives, and `rows` has its rows, both by its name.
    """

    def __init__(
        self,
        recipe: Recipe,
        columns: Mapping[str, Collection[str]],
        rows: Mapping[str, Iterable[Utterance]],
    ) -> None:
        self._columns, self._rows = columns, rows
        all_columns = {name for names in columns.values() for name in names}
        #: The prepared steps, which are ready to run.
        self.steps: list[Step] = []
        #: The arrays that reach the shards, with their rates worked out.
        self.arrays: dict[str, Array] = {}
        self.warnings: list[str] = []
        self._available = {*_ALWAYS_THERE, *all_columns}
        self._unread_columns = set(all_columns)
        self._unread_arrays: set[str] = set()
        #: For each field that a step wrote, all the fields that went into it.
        self._made_from: dict[str, set[str]] = {}
        self._sample_rate: int | None = None
        for step_index, entry in enumerate(recipe.steps):
            later = recipe.steps[step_index + 1 :]
            self._check_inputs(entry, later)
            self.warnings += self._check_only(entry)
            step = self._prepare(entry, later)
            self.warnings += self._missed_arrays(entry, step, later)
            self._add(entry, step)
        if "audio" not in self._available:
            raise recipe.steps[0].error("no step decodes the audio. Begin with `resample`.")
        #: By step: the temporary fields that it is the last to use.
        self.removed = _last_uses(self.steps)
        for name in (name for names in self.removed for name in names):
            self._available.discard(name)
            self.arrays.pop(name, None)
        #: The step after which splits are assigned again, by the speakers or pieces that it gives.
        self.splitting_step = find_splitting_step(recipe, self.steps)
        for check in recipe.checks:
            self._check_inputs(check, [])
        self._check_shipping(recipe)
        final = FinalStatistics(recipe, self.steps, self.arrays, self._available, rows)
        #: The statistics of the finished dataset. See FinalStatistics for `owners`.
        self.statistics, self.owners = final.chosen, final.owners
        self.warnings += final.warnings(all_columns)

    def _check_inputs(self, entry: Entry[Plugin], later: list[StepEntry]) -> None:
        plugin = entry.plugin
        needed = list(plugin.reads)
        if isinstance(plugin, Step):
            needed += plugin.expected_reads
            for statistic in plugin.statistics:
                needed += statistic.reads
        available = self._available_to(entry)
        for name in needed:
            if name in available:
                continue
            advice = _ADVICE.get(name) or suggest(name, available)
            for other in reversed(later):
                if name in written_names(other.plugin):
                    advice = f"Move it below `{other.label}`."
            raise entry.error(
                f"it reads {name!r}, which no source or earlier step provides. {advice}"
            )

    def _check_only(self, entry: StepEntry) -> list[str]:
        """Refuse a column of `only` that nothing gives. Return a warning for values that miss."""
        warnings = []
        scalars = self._available_to(entry) - {"audio", "recording", "seed", *self.arrays}
        for name, values in entry.only.columns.items():
            if name not in scalars:
                raise entry.error(
                    f"`only` names {name!r}, which is no column of a source or an earlier step. "
                    f"{suggest(name, scalars)}"
                )
            if name in self._made_from or name in _ALWAYS_THERE | _COME_WITH_AUDIO:
                continue
            rows = (row for source in self._rows.values() for row in source)
            if not any(entry.only.accepts(name, _column_of(row, name)) for row in rows):
                warnings.append(
                    f"{entry.where}: {entry.label}: `only` selects nothing, since no row's "
                    f"{name} is {' or '.join(map(repr, values))}"
                )
        return warnings

    def _available_to(self, entry: Entry[Plugin]) -> set[str]:
        """Return the fields so far, less the columns of the sources that a step leaves alone."""
        if not (isinstance(entry, StepEntry) and entry.only.source):
            return self._available
        own = {name for source in entry.only.source for name in self._columns[source]}
        others = {name for columns in self._columns.values() for name in columns}
        return self._available - (others - own - self._made_from.keys())

    def _missed_arrays(self, entry: StepEntry, step: Step, later: list[StepEntry]) -> Iterator[str]:
        """Yield a warning for each optional input of a step that only a later step writes."""
        lacking = set(step.optional_reads) - self._available
        for other in later:
            for array in other.plugin.writes:
                if isinstance(array, Array) and array.name in lacking:
                    yield (
                        f"{entry.where}: {entry.label}: it would use {array.name!r}, which comes "
                        f"later. Move it below `{other.label}`."
                    )

    def _prepare(self, entry: StepEntry, later: list[StepEntry]) -> Step:
        others = [*self.arrays.values(), *(each for step in later for each in step.plugin.writes)]
        arrays = {each.name: each for each in others if isinstance(each, Array)}
        try:
            step = self._prepare_unless_downloading(entry)
            if isinstance(step, Step):
                names = entry.only.source or self._rows
                step = step.prepare_for({name: self._rows[name] for name in names})
            if isinstance(step, Step):
                step = step.prepare_beside(arrays)
        except ValueError as error:
            raise entry.error(str(error)) from None
        except Exception as error:
            raise BuildError(f"{entry.where}: {entry.label}: {describe(error)}") from error
        if type(step) is not type(entry.plugin):
            raise entry.error("`prepare` should return the step, or a copy with other settings")
        check_declarations(entry, step)
        return step

    def _prepare_unless_downloading(self, entry: StepEntry) -> Step:
        try:
            return entry.plugin.prepare(self._sample_rate)
        except NotDownloaded as error:
            self.warnings.append(f"{entry.where}: {entry.label}: {error}")
            return entry.plugin

    def _add(self, entry: StepEntry, step: Step) -> None:
        """Record what a prepared step reads and writes."""
        read, written = {*step.reads, *step.optional_reads}, written_names(step)
        if "recording" in written and "audio" in self._available:
            raise entry.error("it cuts recordings that are already decoded. Move it to the top.")
        if "audio" in written:
            outdated = self._outdated("audio")
            if outdated:
                raise entry.error(outdated)
            self._sample_rate = self._rate_after(entry, step)
            self._available |= _COME_WITH_AUDIO
        if entry.only == Only():
            self.warnings += [
                f"{entry.where}: {entry.label}: it replaces an earlier step's {name!r}"
                for name in sorted(self._unread_arrays.intersection(written) - read)
            ]
        self._unread_arrays -= read
        self._unread_arrays.update(each.name for each in step.writes if isinstance(each, Array))
        self.arrays = {name: array for name, array in self.arrays.items() if name not in written}
        self._unread_columns -= read
        for warning in self._warnings_about_writes(written):
            self.warnings.append(f"{entry.where}: {entry.label}: {warning}")
        self._unread_columns.difference_update(written)
        inputs = read.union(*(self._made_from.get(name, ()) for name in read))
        self._made_from |= dict.fromkeys(written, inputs)
        # A text may decide where a cut falls, but what is computed from the cut holds only sound.
        self._made_from.pop("recording", None)
        for array in step.writes:
            if isinstance(array, Array):
                hop, rate = array.hop_length, self._sample_rate
                derived = rate / hop if rate and hop else None
                self.arrays[array.name] = replace(
                    array, rate=array.rate or derived, vocabulary=vocabulary_name(array)
                )
        self._available.update(written)
        self.steps.append(step)

    def _outdated(self, field: str) -> str | None:
        """Return a message if rewriting `field` would leave an array made from it stale."""
        for name in sorted(self.arrays):
            # Such an array does not ship, so no reader pairs it with the new text.
            if field == "text" and name.startswith("_"):
                continue
            if field in self._made_from[name]:
                return (
                    f"it rewrites the {field} after {name!r} was computed from it. "
                    f"Move it above the step that writes {name!r}."
                )
        return None

    def _warnings_about_writes(self, written: list[str]) -> Iterator[str]:
        """Yield a warning for each write that is allowed, but is more often a mistake."""
        if "text" in written:
            outdated = self._outdated("text")
            if outdated:
                yield outdated
            elif "normalized_text" in self._unread_columns - set(written):
                yield "it rewrites `text` but not `normalized_text`, which the `text` step prefers"
        for name in sorted(self._unread_columns.intersection(written)):
            yield f"it replaces the source's column {name!r}"

    def _rate_after(self, entry: StepEntry, step: Step) -> int | None:
        """Return the audio's sample rate after a step, or None if it is unknown or mixed."""
        after = step.output_sample_rate or self._sample_rate
        leaves_some_unchanged = "audio" in self._available and entry.only != Only()
        if leaves_some_unchanged and after != self._sample_rate:
            return None
        return after

    def _check_shipping(self, recipe: Recipe) -> None:
        fields = recipe.shards.fields
        for name in fields or ():
            if name not in self._available:
                raise RecipeError(
                    f"{recipe.places['shards.fields']}: shards: no source or step provides the "
                    f"field {name!r}. {suggest(name, ['audio', *self.arrays])}"
                )
        left_out = set() if fields is None else {"audio", *self.arrays} - set(fields)
        for check in recipe.checks:
            for name in sorted(left_out.intersection(check.plugin.reads)):
                raise check.error(f"it reads {name!r}, which `shards.fields` leaves out")
        if recipe.shards.dtype != "float16":
            return
        for name, array in self.arrays.items():
            is_too_large = isinstance(array.pad, float) and abs(array.pad) > _LARGEST_FLOAT16
            if is_too_large and name not in left_out:
                raise RecipeError(
                    f"{recipe.places['shards.dtype']}: shards: the padding value of {name!r}, "
                    f"{array.pad:g}, does not fit in float16"
                )


def _column_of(row: Utterance, name: str) -> Any:
    """Return a column of a source's row, also one whose reserved name got `source_` before it."""
    return row.fields.get(name, row.fields.get(name.removeprefix("source_")))


def _last_uses(steps: list[Step]) -> list[list[str]]:
    """Return, for each step, the fields beginning with `_` that no later step reads."""
    last_use: dict[str, int] = {}
    for step_index, step in enumerate(steps):
        written = [name for name in written_names(step) if name.startswith("_")]
        read = [name for name in (*step.reads, *step.optional_reads) if name in last_use]
        last_use |= dict.fromkeys(written + read, step_index)
    return [
        [name for name, last in last_use.items() if last == step_index]
        for step_index in range(len(steps))
    ]
