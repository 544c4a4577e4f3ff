"""What `filter` can ask of a scalar field."""

import re
import unicodedata
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

Scalar = str | bool | int | float

# It takes true, yes, on, t, y and 1, and their opposites, in any letter case.
_BOOLEAN = TypeAdapter(bool, config=ConfigDict(defer_build=True))
_WHOLE_NUMBER = re.compile(r"-?\d+\.0+")


class Condition(BaseModel):
    """In a recipe, a bare value or a list of values stands for `is`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, populate_by_name=True)

    among: tuple[Scalar, ...] | None = Field(None, alias="is")
    excluded: tuple[Scalar, ...] = Field((), alias="not")
    min: float | None = None
    max: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        own = dict(given) if isinstance(given, dict) else {"is": given}
        for key in own.keys() & {"is", "not"}:
            if isinstance(own[key], Scalar):
                own[key] = [own[key]]
        return own

    @property
    def needs_a_value(self) -> bool:
        """Whether an utterance must have the field to pass."""
        return (self.among, self.min, self.max) != (None, None, None)

    def objection(self, value: Any) -> str | None:
        """Return why a value fails the condition, or None if it passes."""
        if _is_among(value, self.excluded):
            return "which is excluded"
        if self.among is not None and not _is_among(value, self.among):
            return "which is not among those kept"
        if self.min is None and self.max is None:
            return None
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            return "which is not a number"
        if self.min is not None and not number >= self.min:
            return f"which is under {self.min:g}"
        if self.max is not None and not number <= self.max:
            return f"which is over {self.max:g}"
        return None


def _is_among(value: Any, choices: tuple[Scalar, ...]) -> bool:
    """A list, such as one of labels, is among them if any of its items is."""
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
