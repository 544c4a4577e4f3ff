"""Reads the first rows of a source that `init` is about to write, as a build would."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from heapq import nlargest
from itertools import islice
from statistics import mean
from typing import Any

from speechbuild.api.fields import tidy_fields
from speechbuild.api.source import BadRow, Source, Utterance
from speechbuild.api.step import Drop
from speechbuild.audio import stated_duration
from speechbuild.callbacks import swallowed_errors
from speechbuild.recipe.schema import SourceOptions, TopLevel

#: The share of a source's rows that may be unreadable in a recipe that does not say.
MAX_FAULTY: float = TopLevel.model_fields["max_faulty"].default

#: The longest clip that a first recipe trains on.
MAX_SECONDS = 30

#: A row, and its length in seconds.
Measured = tuple[Utterance, float]

_ROWS, _HEADERS = 1000, 20
_SLACK_SECONDS = 0.5


@dataclass
class Part:
    """One source of a corpus, and its first rows."""

    #: As a recipe has them.
    settings: Mapping[str, Any]
    utterances: list[Utterance]
    faults: list[BadRow]
    #: How many of those faults are only that the audio is not there.
    missing: int
    #: The lengths of a few of the clips.
    seconds: list[float]
    #: A span that ends after its recording, if most of those that were tried do.
    past_the_end: BadRow | None
    #: The rows whose lengths are known, which include those of the largest files.
    measured: list[Measured] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return len(self.utterances) + len(self.faults)

    @property
    def columns(self) -> set[str]:
        """The fields that some row has a value for."""
        fields = (item for row in self.utterances for item in row.fields.items())
        return {name for name, value in fields if value not in (None, "")}

    @property
    def is_very_long(self) -> bool:
        """Whether rows far over a clip's length have 2% of the audio. Outliers have less."""
        long = sum(seconds for _, seconds in self.over(1.5 * MAX_SECONDS))
        short = [seconds for seconds in self.seconds if seconds <= 1.5 * MAX_SECONDS]
        return long > 0.02 * mean(short or [0]) * len(self.utterances)

    @property
    def is_long(self) -> bool:
        """Whether a bound on the length of clips would lose much of the audio."""
        over = sum(seconds > MAX_SECONDS + _SLACK_SECONDS for seconds in self.seconds)
        return self.is_very_long or 4 * over > len(self.seconds)

    def over(self, seconds: float) -> list[Measured]:
        """Return the measured rows that are longer than this."""
        return [each for each in self.measured if each[1] > seconds]

    def why_unusable(self) -> str | None:
        """Return why a build of this source would fail, or None if nothing shows that it would."""
        if any(fault.needs_setting for fault in self.faults):
            return None
        if not self.rows:
            return "it has no rows"
        if self.past_the_end:
            return (
                f"its spans are not within the audio. {cite(self.past_the_end)}. Times must be in "
                "seconds, milliseconds or samples."
            )
        if not self.utterances or 2 * (len(self.faults) - self.missing) > self.rows:
            return self.describe_faults()
        return self._describe_shared_audio()

    def _describe_shared_audio(self) -> str | None:
        """Return an error if many rows give other texts to the same audio, under the same id."""
        first: dict[object, Utterance] = {}
        clashes = []
        for row in self.utterances:
            other = first.setdefault((row.id, row.recording), row)
            if other.fields.get("text") != row.fields.get("text"):
                clashes.append(row)
        if 2 * len(clashes) < len(self.utterances):
            return None
        cause = (
            "like most rows, it has the audio of an earlier row and another text. Name the columns "
            "that cut the audio, as with `columns: {start: NAME, end: NAME}` or "
            "`columns: {channel: NAME}`. If the texts are alternatives, give each row an `id`."
        )
        return cite(BadRow(clashes[0].origin, cause))

    def describe_faults(self) -> str:
        """Return how many rows cannot be read, and the first of them."""
        return f"{len(self.faults):,} of {self.rows:,} rows cannot be read. {cite(self.faults[0])}"


def read_part(cls: type[Source], settings: Mapping[str, Any]) -> Part:
    """Read a source's first rows, or all of them if so many are faulty that the share matters."""
    source = cls(
        **{key: value for key, value in settings.items() if key not in SourceOptions.model_fields}
    )
    rows = source.utterances()
    part = Part(settings, [], [], 0, [], None)
    for row in islice(rows, _ROWS):
        _add(part, row)
    if len(part.faults) > MAX_FAULTY * part.rows:
        for row in rows:
            _add(part, row)
    spread = part.utterances[:: 1 + len(part.utterances) // _HEADERS]
    overruns = []
    # Spans share their files.
    lengths: dict[object, float | None] = {}
    for row in spread + _likely_longest(part.utterances):
        if _file_of(row) not in lengths:
            lengths[_file_of(row)] = _seconds(source, row)
    for row in spread:
        span, whole = row.recording, lengths[_file_of(row)]
        if whole and span.offset + (span.duration or 0) > whole + _SLACK_SECONDS:
            overruns.append(BadRow(row.origin, f"its audio ends at {whole:g} s"))
        part.seconds += filter(None, [_length(row, whole)])
    for row in part.utterances:
        seconds = _length(row, lengths.get(_file_of(row)))
        if seconds:
            part.measured.append((row, seconds))
    if 2 * len(overruns) > len(spread):
        part.past_the_end = overruns[0]
    return part


def cite(fault: BadRow) -> str:
    """Return a fault with its file and line."""
    return f"{':'.join(map(str, filter(None, fault.origin)))}: {fault.detail}"


def _add(part: Part, row: Utterance | BadRow) -> None:
    if isinstance(row, BadRow):
        if row.reason == "bad_row":
            part.faults.append(row)
        return
    path, fields = os.fspath(row.recording.path), dict(row.fields)
    if not (row.recording.digest or "://" in path or os.path.isfile(path)):
        part.faults.append(BadRow(row.origin, f"no such file: {path}"))
        part.missing += 1
        return
    try:
        tidy_fields(fields)
        part.utterances.append(replace(row, fields=fields))
    except ValueError as error:
        part.faults.append(BadRow(row.origin, str(error)))


def _file_of(row: Utterance) -> object:
    return row.recording.path, row.recording.member


def _length(row: Utterance, whole: float | None) -> float | None:
    """Return a row's seconds, given those of its file if they are known."""
    whole = whole or row.stated_duration
    return row.recording.duration or (whole and whole - row.recording.offset)


def _likely_longest(rows: list[Utterance]) -> list[Utterance]:
    """Return the uncut rows with the largest files of each format, and with the longest texts."""
    uncut = [row for row in rows if row.recording.duration is None]
    by_format = defaultdict(list)
    for row in uncut:
        if row.recording.member is None and os.path.isfile(row.recording.path):
            by_format[os.path.splitext(row.recording.path)[1]].append(row)
    found = nlargest(_HEADERS // 4, uncut, key=lambda row: len(row.fields.get("text") or ""))
    for own in by_format.values():
        found += nlargest(_HEADERS, own, key=lambda row: os.path.getsize(row.recording.path))
    return found


def _seconds(source: Source, row: Utterance) -> float | None:
    if "://" in os.fspath(row.recording.path):
        return None
    with (
        suppress(Drop, OSError, ValueError),
        swallowed_errors(),
        source.open(row.recording) as stream,
    ):
        return stated_duration(stream)
    return None
