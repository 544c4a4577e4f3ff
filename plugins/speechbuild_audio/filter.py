from typing import Self

from pydantic import Field, model_validator

from speechbuild import Drop, Step


class Filter(Step):
    """Drop clips outside a range of durations, in seconds. The bounds themselves are kept."""

    name = "filter"
    reads = ("duration",)

    min_duration: float | None = Field(None, ge=0)
    max_duration: float | None = Field(None, gt=0)

    @model_validator(mode="after")
    def _leave_a_range(self) -> Self:
        if self.max_duration is not None and (self.min_duration or 0) > self.max_duration:
            raise ValueError("min_duration is above max_duration, so nothing would be kept")
        return self

    def process(self, duration: float) -> None:
        if self.min_duration is not None and duration < self.min_duration:
            raise Drop("too_short", f"{duration:.3f} s is under {self.min_duration:g} s")
        if self.max_duration is not None and duration > self.max_duration:
            raise Drop("too_long", f"{duration:.3f} s is over {self.max_duration:g} s")
