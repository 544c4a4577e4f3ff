"""Corpus steps see every utterance at once, and give each one new fields or a drop."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from speechbuild.api.step import Drop, Step
from speechbuild.dataset.format import is_training_split

#: What a corpus step gives for one utterance: new fields, a drop, or None for no change.
Verdict = Mapping[str, Any] | Drop | None


@dataclass
class Table:
    """The utterances that reach a corpus step, sorted by source and id."""

    ids: Sequence[str]
    sources: Sequence[str]
    splits: Sequence[str]
    #: In seconds. 0 for an utterance that is not decoded yet.
    durations: Sequence[float]
    #: The fields that the step reads. Audio and arrays are loaded each time they are indexed.
    columns: Mapping[str, Sequence[Any]]
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, name: str) -> Sequence[Any]:
        """Return a field's values, with None where an utterance lacks an optional field."""
        return self.columns[name]

    @cached_property
    def held_out(self) -> list[bool]:
        """For each utterance, whether its split is not for training."""
        return [not is_training_split(split) for split in self.splits]

    def warn(self, message: str) -> None:
        """Have every build of this dataset show a warning, which dataset.json also keeps."""
        self.warnings.append(message)


class CorpusStep(Step):
    """Define `process_corpus`. It runs in one process, once all earlier steps have finished.

    It runs again whenever its table changes, so leave costly work on each utterance to a step in
    `preceded_by`. It writes JSON values, not arrays.
    """

    #: A field that it writes, whose values `keep_names` carries from one build to the next.
    remembers: ClassVar[str | None] = None

    def process_corpus(self, table: Table) -> Iterable[Verdict]:
        """Return or yield one verdict for each row of the table, in its order."""
        raise NotImplementedError

    def keep_names(self, table: Table, old: Sequence[Any], new: Sequence[Any]) -> Sequence[Any]:
        """Return each row's value of the field in `remembers`, with old names kept where they fit.

        `new` has the values from `process_corpus`, and None where it wrote none. `old` has those
        given for the dataset that is replaced or extended, and None for a new row. This is not
        called on a first build, or under `--renumber`. Its result is not cached.
        """
        return new
