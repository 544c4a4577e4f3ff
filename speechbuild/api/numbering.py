"""Numberings are the statistics that a checkpoint's embedding tables depend on."""

import re
from collections import Counter
from typing import TYPE_CHECKING, Any, ClassVar

from speechbuild.api.statistic import Statistic
from speechbuild.dataset.numbers import symbols_in


class Numbering(Statistic):
    """Numbers the values of the one field that it reads: each by its place in `symbols`.

    A rebuild, and one under `extends`, only appends to it.
    """

    #: The field in which the reader gives each sample its number.
    gives: ClassVar[str | None] = None

    if TYPE_CHECKING:

        @property
        def learned(self) -> bool:
            """False if the settings alone decide the symbols, and the corpus only counts them."""

    else:
        learned: ClassVar = True

    def summarize(self, *args: Any, **kwargs: Any) -> dict[str, int]:
        (value,) = kwargs.values()
        return Counter(symbols_in(value))

    def merge(self, left: dict[str, int], right: dict[str, int]) -> dict[str, int]:
        for symbol, count in right.items():
            left[symbol] = left.get(symbol, 0) + count
        return left

    def order(self, found: list[str]) -> list[str]:
        """All the symbols, given those in the corpus. Speakers 0 to 10 keep those numbers."""
        return sorted(found, key=_numbers_first)

    def finish(self, summary: dict[str, int]) -> dict[str, Any]:
        symbols = self.order(list(summary))
        value = {"symbols": symbols, "counts": [summary.get(symbol, 0) for symbol in symbols]}
        field = [*self.reads, *self.optional_reads][0]
        return {**value, "field": field, "gives": self.gives} if self.gives else value

    def extend(self, old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
        known = old["symbols"]
        if not all(isinstance(each, str) for each in known) or len(set(known)) < len(known):
            raise ValueError("its symbols should be distinct strings")
        counts = dict.fromkeys(known, 0)
        if new:
            counts.update(zip(new["symbols"], new["counts"], strict=True))
        return (new or old) | {"symbols": list(counts), "counts": list(counts.values())}

    def keep_numbers(self, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        return self.extend(old, new) if self.learned else new


def _numbers_first(symbol: str) -> tuple[bool, int, str]:
    is_number = bool(re.fullmatch(r"-?[0-9]{1,30}", symbol))
    return not is_number, int(symbol) if is_number else 0, symbol
