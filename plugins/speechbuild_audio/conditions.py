"""What `filter` can ask of a scalar field."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

Scalar = str | bool | int | float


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
            own[key] = [own[key]] if isinstance(own[key], Scalar) else own[key]
        return own

    @property
    def needs_a_value(self) -> bool:
        return (self.among, self.min, self.max) != (None, None, None)

    def objection(self, value: Any) -> str | None:
        if _is_among(value, self.excluded):
            return "which is excluded"
        if self.among is not None and not _is_among(value, self.among):
            return "which is not among those kept"
        if self.min is self.max is None:
            return None
        try:
            number = float(value)
        except (TypeError, ValueError, OverflowError):
            return "which is not a number"
        if self.min is not None and not number >= self.min:
            return f"which is under {self.min:g}"
        return (
            f"which is over {self.max:g}"
            if self.max is not None and not number <= self.max
            else None
        )


def _is_among(value: Any, choices: tuple[Scalar, ...]) -> bool:
    """Speaker 12 in a recipe is the speaker "12" of a corpus."""
    return isinstance(value, Scalar) and (value in choices or str(value) in map(str, choices))
