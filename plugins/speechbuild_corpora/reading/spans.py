"""The columns that cut a row's audio: its start, its end or duration, and its channel."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from speechbuild_corpora.reading.columns import plain_name
from speechbuild_corpora.reading.numbers import seconds

TimeUnit = Literal["auto", "seconds", "milliseconds", "samples"]
Channels = Literal["auto", "from_0", "from_1", "ignore"]

_UNITS: dict[str, TimeUnit] = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), "seconds"),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), "milliseconds"),
    **dict.fromkeys(("sample", "samples"), "samples"),
}
_EDGES = {
    "offset": "offset|start|beginn?|onset|tmin|xmin|anfang|d[eé]but|in[ií]cio|начало|开始|開始",
    "end": "end|stop|tmax|xmax|ende|fin|fim|конец|结束|終了",
    "duration": "duration|dur|length|dauer",
}
_TIME_COLUMN = re.compile(
    r"(?:(?:seg|segment|utt|clip|audio|time|t)_?)?"
    rf"(?:{'|'.join(f'(?P<{edge}>{names})' for edge, names in _EDGES.items())})"
    r"(?:_?(?:time|timestamp|frame|zeit|时间|時間))?"
    rf"(?:_?(?:in_)?[(\[]?(?P<unit>{'|'.join(_UNITS)})[)\]]?)?"
)
# pandas writes a Timedelta with its days.
_CLOCK = re.compile(r"(?:0 days )?(?:([0-9]+):)?([0-9]+):([0-5]?[0-9](?:[.,][0-9]+)?)")
_WITH_UNIT = re.compile(r"([0-9.,]+) ?(ms|s|sec)")
_SIDES = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}
_CHANNEL_NUMBER = re.compile(r"(?:ch|channel)?[ _]?([0-9]{1,2})(?:[.,]0)?")


class TimeColumns(NamedTuple):
    """The columns of a span. All are None if rows are whole files."""

    offset: str | None = None
    end: str | None = None
    duration: str | None = None


@dataclass(frozen=True)
class Cutting:
    """How to read a list's times and channels."""

    time_unit: TimeUnit = "seconds"
    channels: Channels = "ignore"
    #: The fields that `columns` sets to null.
    absent: frozenset[str] = field(default_factory=frozenset)
    comma_is_decimal: bool = False

    def span(
        self, row: Mapping[str, Any], columns: TimeColumns, rate: int | None
    ) -> tuple[float, float | None] | None:
        """Return a row's offset and duration in seconds, or None if it has no times.

        `rate` is needed for times in samples. Raise ValueError if the times are malformed.
        """
        start = self.time(row, columns.offset, rate)
        end = self.time(row, columns.end, rate)
        if start is None:
            if end is not None:
                raise ValueError(f"it ends at {row[str(columns.end)]}, and its start is empty")
            return None
        if end is not None:
            if not end > start:
                first, last = row[str(columns.offset)], row[str(columns.end)]
                raise ValueError(f"it ends at {last}, which is not after its start at {first}")
            return start, round(end - start, 9)
        duration = self.time(row, columns.duration, rate)
        if duration is None and columns.offset != "offset":
            raise ValueError(f"it starts at {row[str(columns.offset)]}, and its end is empty")
        # In NeMo, a duration of 0 is the rest of the file.
        return start, duration or None

    def time(self, row: Mapping[str, Any], column: str | None, rate: int | None) -> float | None:
        """Return a cell in seconds, or None if it is empty."""
        if column is None:
            return None
        value = row.get(column)
        if isinstance(value, str) and ":" in value:
            clock = _CLOCK.fullmatch(value.strip())
            if clock:
                minutes = 60 * int(clock[1] or 0) + int(clock[2])
                return round(60 * minutes + float(clock[3].replace(",", ".")), 9)
        unit = self.unit_of(column)
        with_unit = _WITH_UNIT.fullmatch(value) if isinstance(value, str) else None
        if with_unit:
            value, unit = with_unit[1], _UNITS[with_unit[2]]
        amount = seconds(value, column, self.comma_is_decimal)
        # pandas writes NaN for a gap.
        if amount is None or amount != amount:
            return None
        if unit == "milliseconds":
            return amount / 1000
        if unit == "samples":
            if not rate:
                raise ValueError("its times are in samples, and its audio's rate cannot be read")
            return amount / rate
        return amount

    def unit_of(self, column: str | None) -> TimeUnit:
        """Return the unit in a column's name, or else the list's."""
        return named_unit(column) or self.time_unit

    def channel(self, value: Any) -> int | None:
        """Return the channel that a cell picks, counted from 0. Raise ValueError if it is none."""
        if self.channels == "ignore" or value in (None, ""):
            return None
        number = channel_number(value, first=1 if self.channels == "from_1" else 0)
        if number is None:
            raise ValueError(f"channel should be a number, A or B, not {value!r:.60}")
        return number


def channel_number(value: Any, first: int = 0) -> int | None:
    """Return the channel for a cell such as 1, `B` or `right`, counted from 0, or else None."""
    # Lhotse writes a list, even of one channel.
    if isinstance(value, list) and len(value) == 1:
        (value,) = value
    text = str(value).strip().lower()
    found = _CHANNEL_NUMBER.fullmatch(text)
    if found:
        return int(found[1]) - first
    return _SIDES.get(text)


@lru_cache(maxsize=64)
def named_unit(column: str | None) -> TimeUnit | None:
    """Return the unit that a name such as `start_ms` states."""
    found = _TIME_COLUMN.fullmatch(plain_name(column or ""))
    return _UNITS.get(found["unit"]) if found else None


def is_time_column(name: str) -> bool:
    """Tell whether a name is that of a start, an end or a duration."""
    return _TIME_COLUMN.fullmatch(name) is not None


@lru_cache(maxsize=64)
def time_columns(names: tuple[str, ...], absent: frozenset[str]) -> TimeColumns:
    """Return which of these columns cut the audio. Raise ValueError if that is not plain."""
    if "offset" in absent:
        return TimeColumns()
    found: dict[str, list[str]] = {edge: [] for edge in _EDGES}
    for name in names:
        match = _TIME_COLUMN.fullmatch(plain_name(name))
        for edge in _EDGES.keys() - absent:
            if match and match[edge]:
                found[edge].append(name)
    if not found["offset"] and not found["end"]:
        return TimeColumns()
    # Lists of sound events have these two for the start and the end.
    if "onset" in names and "offset" in names and not found["end"]:
        return TimeColumns("onset", "offset")
    # Beside NeMo's own pair, other times tell where the recording was itself cut from.
    if "offset" in names and "duration" in names and "end" not in names:
        return TimeColumns("offset", None, "duration")
    start, end = _one(found["offset"], "offset"), _one(found["end"], "end")
    if start is None:
        raise ValueError(_half_a_span("ends", "starts", "offset"))
    if end is None and not found["duration"] and start != "offset":
        raise ValueError(_half_a_span("starts", "ends", "end"))
    if end and "duration" not in found["duration"]:
        return TimeColumns(start, end)
    return TimeColumns(start, end, _one(found["duration"], "duration"))


def _one(names: Sequence[str], edge: str) -> str | None:
    if edge in names:
        return edge
    if len(names) > 1:
        raise ValueError(
            f"both {names[0]!r} and {names[1]!r} could be the {edge}. Choose with "
            f"`columns: {{{edge}: {names[0]}}}` or `columns: {{{edge}: {names[1]}}}`."
        )
    return names[0] if names else None


def _half_a_span(given: str, lacking: str, edge: str) -> str:
    return (
        f"it says where each clip {given}, and not where it {lacking}. Name that column, as with "
        f"`columns: {{{edge}: NAME}}`, or read whole files with `columns: {{offset: null}}`."
    )
