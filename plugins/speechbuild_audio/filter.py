from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from speechbuild import Drop, Step
from speechbuild_audio.ignore_file import comparable, read_ids


class Filter(Step):
    """Drop clips by id, or outside a range of seconds. The bounds themselves are kept."""

    name = "filter"

    min_duration: float | None = Field(None, ge=0)
    max_duration: float | None = Field(None, gt=0)
    #: A file of ids, or the suspects that the `rnnt` check listed.
    ignore: Path | None = None

    @model_validator(mode="after")
    def _leave_a_range(self) -> Self:
        if self.max_duration is not None and (self.min_duration or 0) > self.max_duration:
            raise ValueError("min_duration is above max_duration, so nothing would be kept")
        return self

    @property
    def reads(self) -> tuple[str, ...]:
        if self.ignore is None:
            return ("duration",)
        return ("id",) if self.min_duration is self.max_duration is None else ("duration", "id")

    @property
    def notes(self) -> list[str]:
        if self.ignore is None or self.ignore.name != "validation.json":
            return []
        if not self.ignore.with_name("dataset.json").exists():
            return []
        return [
            "`filter` ignores the suspects in a dataset's own validation.json. Use a copy: the "
            "next build of that dataset replaces the file, and these clips then come back."
        ]

    def prepare(self, sample_rate: int | None) -> Self:
        self.setup("cpu")
        return self

    def setup(self, device: str) -> None:
        self._ignored = read_ids(self.ignore) if self.ignore else frozenset()

    def process(self, duration: float = 0, id: str | None = None) -> None:
        if id is not None and comparable(id) in self._ignored:
            raise Drop("ignored", "its id is in the ignore file")
        if self.min_duration is not None and duration < self.min_duration:
            raise Drop("too_short", f"{duration:.3f} s is under {self.min_duration:g} s")
        if self.max_duration is not None and duration > self.max_duration:
            raise Drop("too_long", f"{duration:.3f} s is over {self.max_duration:g} s")
