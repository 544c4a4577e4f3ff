"""Compares a column's values with those that a recipe names."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

Scalar = str | bool | int | float

# It takes true, yes, on, t, y and 1, and their opposites, in any letter case.
_BOOLEAN = TypeAdapter(bool, config=ConfigDict(defer_build=True))
_WHOLE_NUMBER = re.compile(r"-?\d+\.0+")


def is_among(value: Any, choices: Collection[Scalar]) -> bool:
    """Tell whether a column's value is one of a recipe's. A list is, if any of its items is."""
    values = value if isinstance(value, list) else [value]
    scalars = [each for each in values if isinstance(each, Scalar)]
    return any(_are_equal(each, choice) for each in scalars for choice in choices)


def _are_equal(value: Scalar, choice: Scalar) -> bool:
    """A table has only text, so its `FALSE` is the recipe's false, and its `12.0` is 12."""
    if isinstance(value, bool) or isinstance(choice, bool):
        return _truth_of(value) == _truth_of(choice)
    return _text_of(value) == _text_of(choice)


def _truth_of(value: Scalar) -> bool | None:
    try:
        return _BOOLEAN.validate_python(_text_of(value))
    except ValidationError:
        return None


def _text_of(value: Scalar) -> str:
    text = unicodedata.normalize("NFC", str(value).strip())
    if _WHOLE_NUMBER.fullmatch(text):
        return text.partition(".")[0]
    return text
