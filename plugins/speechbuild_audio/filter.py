import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator, model_validator

from speechbuild import BuildIds, Drop, Step, Url, Utterance, find_offset, without_offset
from speechbuild_audio.conditions import Condition
from speechbuild_audio.ignore_file import comparable
from speechbuild_audio.ignored_ids import IgnoredIds, PieceId
from speechbuild_audio.matching import match

_ENTRIES_SHOWN = 10
#: For each measure: its fields, its unit, and the reasons for too little and too much.
_MEASURES = {
    "duration": (("duration",), "s", "too_short", "too_long"),
    "chars": (("text",), "characters", "text_too_short", "text_too_long"),
    "chars_per_second": (("duration", "text"), "characters a second", "too_slow", "too_fast"),
}


class Filter(Step):
    """Drop clips by length, text, level, any scalar field, or a list. Bounds are inclusive."""

    name = "filter"
    version = 2

    #: The fewest seconds in a clip.
    min_duration: float | None = Field(None, ge=0)
    #: The most seconds in a clip.
    max_duration: float | None = Field(None, gt=0)
    #: The fewest characters in `text`, as it is at this step.
    min_chars: int | None = Field(None, ge=0)
    #: The most characters in `text`, as it is at this step.
    max_chars: int | None = Field(None, ge=0)
    #: The fewest characters of `text` for each second of audio.
    min_chars_per_second: float | None = Field(None, ge=0)
    #: The most characters of `text` for each second of audio.
    max_chars_per_second: float | None = Field(None, gt=0)
    #: The lowest level of a clip's largest sample, in dBFS. -60 is very quiet.
    min_peak_db: float | None = Field(None, le=0)
    #: A Python regular expression that must match somewhere in `text`.
    keep_pattern: re.Pattern[str] | None = None
    #: A Python regular expression that must match nowhere in `text`.
    drop_pattern: re.Pattern[str] | None = None
    #: For each scalar field: a value, a list of values, or any of `is`, `not`, `min` and `max`.
    #: With `missing: keep`, a clip that has no value passes.
    where: dict[str, Condition] = Field(default_factory=dict)
    #: A file with the ids or paths of clips to drop.
    ignore: Path | None = None
    #: More ids to drop, as a list under the name of each source.
    ignore_ids: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    _ignored: dict[str, IgnoredIds] | None = PrivateAttr(None)
    _listed_rows: set[str] = PrivateAttr(default_factory=set)
    _unmatched: list[str] = PrivateAttr(default_factory=list)

    @field_validator("keep_pattern", "drop_pattern", mode="before")
    @classmethod
    def _compose_accents(cls, pattern: Any) -> Any:
        """Put a pattern in NFC, as the sources do with text."""
        if isinstance(pattern, str):
            return unicodedata.normalize("NFC", pattern)
        return pattern

    @model_validator(mode="after")
    def _leave_a_range(self) -> Self:
        for measure, (low, high) in self._ranges().items():
            if low > high:
                raise ValueError(f"min_{measure} is above max_{measure}, so nothing would be kept")
        return self

    @property
    def reads(self) -> list[str]:
        """Only the fields that the settings test, so that other changes rerun nothing."""
        fields = [field for measure in self._ranges() for field in _MEASURES[measure][0]]
        if self.keep_pattern or self.drop_pattern:
            fields.append("text")
        if self.min_peak_db is not None:
            fields.append("audio")
        if self.ignore or self.ignore_ids:
            fields += ["source", "id"]
        fields += [name for name, condition in self.where.items() if condition.needs_a_value]
        return list(dict.fromkeys(fields))

    @property
    def optional_reads(self) -> list[str]:
        """The fields of `where` that an utterance may lack."""
        return [name for name in self.where if name not in self.reads]

    @property
    def expected_reads(self) -> list[str]:
        """Every field of `where`, so that a misspelt one refuses the recipe."""
        return list(self.where)

    @property
    def field_bounds(self) -> list[tuple[str, float]]:
        """The `min` and `max` of each field in `where`."""
        return [
            (name, limit)
            for name, condition in self.where.items()
            for limit in (condition.min, condition.max)
            if limit is not None
        ]

    @property
    def runs_in_plan(self) -> bool:
        """True unless it has to look at the audio."""
        return "audio" not in self.reads

    @property
    def notes(self) -> list[str]:
        """Warnings about the `ignore` file."""
        file = self.ignore
        if file is None:
            return []
        notes, unmatched = [], self._unmatched
        is_an_output = file.name in ("validation.json", "flagged.jsonl")
        if is_an_output and file.with_name("dataset.json").exists():
            notes.append(
                f"`filter` ignores the clips in a dataset's own {file.name}. Use a copy: the next "
                "build of that dataset replaces the file, and these clips then come back."
            )
        if unmatched:
            cases = [repr(name) for name in unmatched[:_ENTRIES_SHOWN]]
            if len(unmatched) > _ENTRIES_SHOWN:
                cases.append(f"and {len(unmatched) - _ENTRIES_SHOWN:,} more")
            notes.append(
                f"{file.name} has entries that match no row of a source: {', '.join(cases)}"
            )
        return notes

    def prepare_for(self, sources: Mapping[str, Iterable[Utterance]]) -> Self:
        """Match the `ignore` file against the rows, and add the ids to `ignore_ids`."""
        for name in self.ignore_ids.keys() - sources.keys():
            raise ValueError(f"ignore_ids names no source that it filters: {name!r}")
        if self.ignore is None:
            return self
        found = match(self.ignore, sources)
        ids = {name: (*self.ignore_ids.get(name, ()), *own) for name, own in found.ids.items()}
        step = self.model_copy(update={"ignore_ids": ids})
        step._unmatched, step._listed_rows = found.unmatched, found.rows
        return step

    def names_id(self, id: str) -> bool:
        """Tell whether this utterance is on the list to ignore."""
        return any(id in own for own in self._lists().values())

    def check_ids(self, ids: BuildIds) -> None:
        """Raise ValueError if a clip on the list to ignore would ship after all."""
        lists = self._lists()
        if not lists:
            return
        for source, name in ids.shipped():
            if source not in lists:
                continue
            if name in lists[source]:
                raise ValueError(
                    f"{name!r} is on the list to ignore, and a later step makes it. Move the "
                    "filter below that step."
                )
            if lists[source].has_a_span_within(name):
                raise ValueError(
                    f"a piece of {name!r} is on the list to ignore, and that row now ships uncut. "
                    "Put its own id on the list, or take the piece off."
                )
        met = {
            each for name in map(comparable, ids.met) for each in (name, PieceId.parse(name).row)
        }
        missed = self._listed_rows - met
        if missed:
            missed -= {PieceId.parse(comparable(name)).row for _, name in ids.dropped()}
            missed -= {comparable(name) for _, name in ids.dropped()}
        if missed:
            raise ValueError(
                f"{min(missed)!r} is on the list to ignore, and an earlier step gave its pieces "
                "other ids. Move the filter above that step."
            )

    def _lists(self) -> dict[str, IgnoredIds]:
        if self._ignored is None:
            self._ignored = {source: IgnoredIds(ids) for source, ids in self.ignore_ids.items()}
        return self._ignored

    def process(self, duration: float = 0, **fields: Any) -> None:
        """Raise Drop for the first test that the utterance fails."""
        fields["duration"], text = duration, fields.get("text") or ""
        if self.ignore_ids and fields["id"] in self._lists().get(fields["source"], ()):
            raise Drop("ignored", "it is on the list to ignore")
        amounts = {
            "duration": duration,
            "chars": len(text),
            "chars_per_second": len(text) / (duration or 1),
        }
        for measure, (low, high) in self._ranges().items():
            (_, unit, too_little, too_much), amount = _MEASURES[measure], amounts[measure]
            shown = f"{amount:.3f} {unit}" if isinstance(amount, float) else f"{amount} {unit}"
            if amount < low:
                raise Drop(too_little, f"{shown} is under {low:g} {unit}")
            if amount > high:
                raise Drop(too_much, f"{shown} is over {high:g} {unit}")
        if self.keep_pattern and not self.keep_pattern.search(text):
            raise Drop("pattern", "its text does not match keep_pattern")
        found = self.drop_pattern and self.drop_pattern.search(text)
        if found:
            raise Drop("pattern", f"its text has {found[0]!r:.60}")
        for name, condition in self.where.items():
            objection = condition.objection(fields[name])
            if objection:
                # Credentials go first, since redaction would miss them in a URL that is cut short.
                url = Url.parse(fields[name])
                shown = repr(str(url) if url else fields[name])
                raise Drop("excluded", f"its {name} is {shown:.60}, {objection}")
        if self.min_peak_db is not None:
            audio = fields["audio"]
            offset = find_offset(audio, 10 ** (self.min_peak_db / 20) / 2)
            peak = float(np.abs(without_offset(audio, offset)).max())
            level = 20 * math.log10(peak) if peak else -math.inf
            if level < self.min_peak_db:
                raise Drop("silent", f"its peak of {level:.1f} dB is under {self.min_peak_db:g} dB")

    def _ranges(self) -> dict[str, tuple[float, float]]:
        """Return the lowest and highest value of each measure that the settings limit."""
        bounds = {}
        for name in _MEASURES:
            low, high = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if low is not None or high is not None:
                bounds[name] = (low or 0, math.inf if high is None else high)
        return bounds
