"""Statistics are mergeable summaries of many utterances."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

from speechbuild.api.plugin import Plugin
from speechbuild.api.source import Utterance
from speechbuild.dataset.numbers import is_numbering


class Statistic(Plugin):
    """Summaries are JSON values. The result must not depend on the order of the merges."""

    #: If false, it is computed only when a step asks for it or an `Array` names it.
    automatic: ClassVar[bool] = True

    def prepare_for(self, sources: Mapping[str, Iterable[Utterance]]) -> Self:
        """Return the statistic to compute, given each source's rows.

        This is not called on a statistic that a step asks for.
        """
        return self

    def summarize(self, *args: Any, **kwargs: Any) -> Any:
        """Take one keyword argument per field read, and return that utterance's summary."""
        raise NotImplementedError

    def merge(self, left: Any, right: Any) -> Any:
        """Combine two summaries. It may change and return `left`."""
        raise NotImplementedError

    def finish(self, summary: Any) -> Any:
        """Turn the summary of the whole corpus into the value that is kept."""
        return summary

    def extend(self, old: Any, new: Any) -> Any:
        """Return the value under `extends`, given the old dataset's value and this corpus's.

        Raise ValueError if the two cannot go together. To refuse a recipe early, this is first
        called with None for `new`, which is also the value of a corpus that lacks the fields. By
        default the old value is kept, and any new `symbols` are appended to it.
        """
        if is_numbering(old) and is_numbering(new):
            return old | _append_symbols(old, new)
        return old

    def keep_numbers(self, old: Any, new: Any) -> Any:
        """Return the value for a rebuild, given that of the dataset it replaces and its own.

        By default any `symbols` keep their places, and new ones are appended.
        """
        if is_numbering(old) and is_numbering(new):
            return new | _append_symbols(old, new)
        return new

    def conditions(self, steps: Sequence[Mapping[str, Any]]) -> Mapping[str, Any]:
        """Return the settings that the value holds for, given each step's `name` and `settings`.

        `extends` refuses a recipe in which any of them differs from the old dataset's.
        """
        return {}

    def documents_of(self, value: Any) -> Mapping[str, bytes]:
        """Return the files to write to the dataset's folder `statistics`, by name."""
        return {}

    def warnings_about(self, value: Any) -> Iterable[str]:
        """Return the warnings that every build shows about this value."""
        return ()


def _append_symbols(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    known = set(map(repr, old["symbols"]))
    return {
        "symbols": old["symbols"] + [each for each in new["symbols"] if repr(each) not in known]
    }


def is_frozen_by_extends(statistic: Statistic, old: Any) -> bool:
    """Tell whether `extends` keeps the old value as it is, so that the corpus has no say."""
    return old is not None and type(statistic).extend is Statistic.extend and not is_numbering(old)
