"""Gives a sample its numbers as it is read.

A shard holds characters, speakers and labels as they are written. Their numbers depend on the whole
corpus, so only the numberings in dataset.json have them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

#: The number of a sample that lacks the field.
_ABSENT = -1
_UNKNOWN = "<unk>"


def symbols_in(value: Any) -> list[str]:
    """Return the symbols that a scalar's value is numbered by: none, one, or several for a list.

    The label 3 and the label "3" are one symbol. A fraction is a measurement, and has no symbol.
    """
    if isinstance(value, str):
        return [value]
    if isinstance(value, bool):
        return [str(value).lower()]
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return [str(int(value))]
    if isinstance(value, list):
        return [symbol for each in value for symbol in symbols_in(each)]
    return []


def is_numbering(value: Any) -> bool:
    """Return whether a statistic's value in dataset.json is a numbering."""
    return isinstance(value, dict) and isinstance(value.get("symbols"), list)


class ScalarNumbering(NamedTuple):
    """The numbers for the values of one scalar field, such as `speaker`."""

    field: str
    numbers: dict[str, int]

    def number(self, value: Any) -> int | list[int]:
        """Return the value's number, a list of numbers for a list, or -1 for no value."""
        found = [self.numbers[symbol] for symbol in symbols_in(value)]
        if isinstance(value, list):
            return found
        return found[0] if found else _ABSENT


class Numberings:
    """All the numberings of one dataset."""

    def __init__(self, description: dict[str, Any]) -> None:
        statistics = description["statistics"]
        #: For each array that is stored as code points, the number of each character.
        self._vocabularies: dict[str, dict[str, int]] = {}
        for name, field in description["fields"].items():
            vocabulary = statistics.get(field.get("vocabulary"))
            if vocabulary and vocabulary.get("stored") != "ids":
                self._vocabularies[name] = _numbers_by_symbol(vocabulary)
        #: By the field that gets the number, such as `speaker_id`.
        self.scalars: dict[str, ScalarNumbering] = {}
        for value in statistics.values():
            if is_numbering(value) and "gives" in value:
                numbering = ScalarNumbering(value["field"], _numbers_by_symbol(value))
                self.scalars.setdefault(value["gives"], numbering)

    def apply(self, sample: dict[str, Any]) -> None:
        """Replace the sample's code points with token ids, and add the numbers of its scalars."""
        for name in self._vocabularies.keys() & sample.keys():
            sample[name] = self._token_ids(name, sample[name])
        for name, numbering in self.scalars.items():
            # A source's own column of that name comes first.
            if sample.get(name) is None:
                sample[name] = numbering.number(sample.get(numbering.field))

    def _token_ids(self, name: str, code_points: NDArray[Any]) -> NDArray[Any]:
        vocabulary = self._vocabularies[name]
        unknown = vocabulary.get(_UNKNOWN)
        ids = [vocabulary.get(chr(point), unknown) for point in code_points.tolist()]
        if None in ids:
            point = code_points[ids.index(None)]
            raise ValueError(f"{name} has {point}, which is not in the vocabulary")
        return np.array(ids, dtype=code_points.dtype)


def _numbers_by_symbol(numbering: dict[str, Any]) -> dict[str, int]:
    return {symbol: number for number, symbol in enumerate(numbering["symbols"])}
