"""What `filter` can ask of a scalar field."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from speechbuild import is_among

Scalar = str | bool | int | float

_WORDS = ("is", "not", "min", "max", "missing")


class Condition(BaseModel):
    """In a recipe, a bare value or a list of values stands for `is`."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, populate_by_name=True)

    among: tuple[Scalar, ...] | None = Field(None, alias="is")
    excluded: tuple[Scalar, ...] = Field((), alias="not")
    min: float | None = None
    max: float | None = None
    #: What becomes of an utterance that has no value, such as a clip that could not be scored.
    missing: Literal["drop", "keep"] = "drop"

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        own = dict(given) if isinstance(given, dict) else {"is": given}
        for key in own:
            if key not in _WORDS and key not in cls.model_fields:
                raise ValueError(f"has no test {key!r}. Choose from: {', '.join(_WORDS)}")
        for key in own.keys() & {"is", "not"}:
            if isinstance(own[key], Scalar):
                own[key] = [own[key]]
        return own

    @property
    def needs_a_value(self) -> bool:
        """Whether an utterance must have the field to pass."""
        if self.missing == "keep":
            return False
        return (self.among, self.min, self.max) != (None, None, None)

    def objection(self, value: Any) -> str | None:
        """Return why a value fails the condition, or None if it passes."""
        if self.missing == "keep" and value in (None, ""):
            return None
        if is_among(value, self.excluded):
            return "which is excluded"
        if self.among is not None and not is_among(value, self.among):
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
