"""A recipe once it is read: plugins with their settings, each with its place in the file."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from speechbuild.api.check import Check
from speechbuild.api.plugin import Plugin
from speechbuild.api.source import Source
from speechbuild.api.statistic import Statistic
from speechbuild.api.step import Step
from speechbuild.api.writer import Writer
from speechbuild.errors import RecipeError
from speechbuild.recipe.schema import Only, Shards, Splits

P = TypeVar("P", bound=Plugin, covariant=True)

#: Ends the name of the output of a build with `--limit`.
TRIAL = "-trial"


@dataclass(frozen=True)
class Entry(Generic[P]):
    """A plugin with its settings, as one item of a recipe gives it."""

    plugin: P
    #: Unique among entries of its kind: `filter`, then `filter-2`.
    label: str
    #: `file:line`
    where: str

    def error(self, message: str) -> RecipeError:
        """Return a RecipeError whose message begins with this entry's line and label."""
        return RecipeError(f"{self.where}: {self.label}: {message}")


@dataclass(frozen=True)
class SourceEntry(Entry[Source]):
    split: str | None
    columns: Mapping[str, Any]


@dataclass(frozen=True)
class StepEntry(Entry[Step]):
    only: Only
    #: False for a step that another step brings along, in its `preceded_by`.
    is_registered: bool = True


@dataclass(frozen=True)
class Recipe:
    name: str
    folder: Path
    output: Path
    cache: Path
    plugin_files: tuple[Path, ...]
    sources: list[SourceEntry]
    steps: list[StepEntry]
    #: All that are registered, whether or not this recipe makes the fields they read.
    statistics: list[type[Statistic]]
    writer: Entry[Writer]
    checks: list[Entry[Check]]
    splits: Splits
    shards: Shards
    max_faulty: float
    extends: Path | None
    #: The file of decisions. False says to do without, and None that the recipe does not say.
    review: Path | Literal[False] | None
    use: dict[str, str]
    #: All the classes that come with speechbuild, whether or not this recipe uses them.
    built_ins: set[type[Plugin]]
    report: bool
    #: Warnings about plugins that are broken, or that took another's name.
    warnings: list[str]
    #: `file:line` of the keys that can be checked only later.
    places: Mapping[str, str]
    #: What the call asks for: `--accept-changes`, `--renumber` and `--limit`.
    accept_changes: bool = False
    renumber: bool = False
    is_trial: bool = False

    @property
    def split_names(self) -> list[str]:
        """The sorted names of the splits that a row can be assigned to."""
        fixed = [source.split or "train" for source in self.sources]
        held_out = [name for name, share in self.splits.shares.items() if share]
        return sorted({*fixed, *held_out})


def number_repeats(names: Iterable[str]) -> list[str]:
    """Return the names with each repeat numbered: `a, b, a` becomes `a, b, a-2`."""
    seen: Counter[str] = Counter()
    labels = []
    for name in names:
        seen[name] += 1
        labels.append(name if seen[name] == 1 else f"{name}-{seen[name]}")
    return labels
