"""Numberings are the statistics that a checkpoint's embedding tables depend on."""

import re
from collections import Counter
from typing import TYPE_CHECKING, Any, ClassVar

from speechbuild.api.statistic import Statistic
from speechbuild.dataset.numbers import symbols_in


class Numbering(Statistic):
    """Numbers the values of the one field that it reads, each by its index in `symbols`.

    A rebuild only appends to `symbols`, and so does a build under `extends`.
    """

    #: The field in which the reader gives each sample its number.
    gives: ClassVar[str | None] = None

    if TYPE_CHECKING:

        @property
        def learned(self) -> bool:
            """Tell whether the corpus decides the symbols. If not, it only counts them."""

    else:
        learned: ClassVar = True

    def summarize(self, *args: Any, **kwargs: Any) -> dict[str, int]:
        """Count the symbols in one utterance's field."""
        (value,) = kwargs.values()
        return Counter(symbols_in(value))

    def merge(self, left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
        """Add the counts of `right` to `left`."""
        for symbol, count in right.items():
            left[symbol] = left.get(symbol, 0) + count
        return left

    def order(self, found: list[str]) -> list[str]:
        """Return all the symbols in the order of their numbers, given those in the corpus.

        By default numerals come first, in numeric order, so speakers 0 to 10 keep those numbers.
        """
        return sorted(found, key=_numbers_first)

    def finish(self, summary: dict[str, int]) -> dict[str, Any]:
        """Return the `symbols` in order, with their `counts`."""
        symbols = self.order(list(summary))
        counts = [summary.get(symbol, 0) for symbol in symbols]
        value: dict[str, Any] = {"symbols": symbols, "counts": counts}
        if self.gives:
            value["field"] = [*self.reads, *self.optional_reads][0]
            value["gives"] = self.gives
        return value

    def extend(self, old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
        """Return the old symbols followed by any new ones, with this corpus's counts."""
        known = old["symbols"]
        if not all(isinstance(each, str) for each in known) or len(set(known)) < len(known):
            raise ValueError("its symbols should be distinct strings")
        counts = dict.fromkeys(known, 0)
        if new:
            counts.update(zip(new["symbols"], new["counts"], strict=True))
        return (new or old) | {"symbols": list(counts), "counts": list(counts.values())}

    def keep_numbers(self, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """Keep the old numbers, unless the settings alone decide the symbols."""
        return self.extend(old, new) if self.learned else new


def _numbers_first(symbol: str) -> tuple[bool, int, str]:
    if re.fullmatch(r"-?[0-9]{1,30}", symbol):
        return False, int(symbol), symbol
    return True, 0, symbol
