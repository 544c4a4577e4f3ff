"""Decides what a list's times and channels mean, by holding them against the audio."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

from speechbuild import Recording
from speechbuild_corpora.reading.audio_headers import AudioHeader, HeaderReader
from speechbuild_corpora.reading.spans import (
    Channels,
    Cutting,
    TimeColumns,
    TimeUnit,
    channel_number,
    is_time_column,
    named_unit,
    time_columns,
)

#: A row's whole recording, and its values by column.
Sample = Sequence[tuple[Recording, dict[str, Any]]]

_UNITS: tuple[TimeUnit, ...] = ("seconds", "milliseconds", "samples")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_STATES_UNIT = re.compile(":|s")
_FILES_OPENED = 5
_SHORTEST_CLIP, _SLACK = 0.1, 0.5
# In characters a second. Slow Mandarin has about 3, and fast English 25.
_SLOWEST_SPEECH, _FASTEST_SPEECH = 1.5, 60


class _Clip(NamedTuple):
    """A row's span under one unit."""

    offset: float
    duration: float
    file_seconds: float
    row: dict[str, Any]


def guess_cutting(sample: Sample, stated: Cutting, read_header: HeaderReader) -> Cutting:
    """Return the stated cutting with each `auto` decided. Raise ValueError if it cannot be."""
    if stated.time_unit == "auto" and _have_other_times(sample):
        stated = replace(stated, absent=stated.absent | {"offset"})
    columns = time_columns(column_names(sample), stated.absent)
    cutting = stated
    if stated.time_unit == "auto":
        cutting = _with_time_unit(sample, columns, stated, read_header)
    if stated.channels == "auto":
        cutting = replace(cutting, channels=_guess_channels(sample, read_header))
    return cutting


def column_names(sample: Sample) -> tuple[str, ...]:
    """Return the columns that any of the rows has."""
    return tuple(dict.fromkeys(name for _, row in sample for name in row))


def _have_other_times(sample: Sample) -> bool:
    """Tell whether a `start` or an `end` is a date, or a list of the times of words."""
    names = column_names(sample)
    times = [] if "offset" in names else list(filter(is_time_column, names))
    cells = (row.get(name) for _, row in sample for name in times)
    return any(isinstance(cell, list | dict) or _DATE.match(str(cell)) for cell in cells)


def _with_time_unit(
    sample: Sample, columns: TimeColumns, stated: Cutting, read_header: HeaderReader
) -> Cutting:
    in_seconds = replace(stated, time_unit="seconds")
    if columns.offset is None:
        return in_seconds
    unopened = {recording: AudioHeader(0, 1, 1) for recording, _ in sample}
    lengths = [clip.duration for clip in _clips(sample, columns, in_seconds, unopened)]
    # Lengths this small cannot be milliseconds, and NeMo's `offset` always cuts its file.
    is_nemo = columns.offset == "offset" and sample[0][0].member is None
    if not lengths or (is_nemo and median(lengths) < 1000 * _SHORTEST_CLIP):
        return in_seconds
    headers = _headers((recording for recording, _ in sample), read_header)
    units = _UNITS
    if named_unit(columns.offset) or _STATES_UNIT.search(str(sample[0][1].get(columns.offset))):
        units = ("seconds",)
    readings = {
        unit: _clips(sample, columns, replace(stated, time_unit=unit), headers) for unit in units
    }
    if any(map(_are_cut_already, readings.values())):
        return replace(in_seconds, absent=stated.absent | {"offset"})
    fitting = {unit: clips for unit, clips in readings.items() if _fit(clips)}
    return replace(stated, time_unit=_choose_unit(fitting, columns, in_seconds))


def _choose_unit(
    fitting: dict[TimeUnit, list[_Clip]], columns: TimeColumns, in_seconds: Cutting
) -> TimeUnit:
    """Choose among the units under which the spans are within their files."""

    def agrees_with_duration(clip: _Clip) -> bool:
        with suppress(ValueError):
            stated = columns.end and in_seconds.time(clip.row, columns.duration, None)
            return isinstance(stated, float) and abs(stated - clip.duration) < 0.02
        return False

    def could_be_spoken(clip: _Clip) -> bool:
        return _speaking_rate(clip) > _SLOWEST_SPEECH

    units = list(fitting)
    for test in (agrees_with_duration, could_be_spoken):
        units = [unit for unit in units if _most(test, fitting[unit])] or units
    if not fitting or "seconds" in units:
        return "seconds"
    if "seconds" in fitting:
        # Either long spans with a title each, or the first few of a long recording's sentences.
        units = ["seconds", units[0]]
    elif len(units) == 1:
        return units[0]
    elif columns.end == "stop":
        # SpeechBrain's name.
        return "samples"
    elif any(2 * (clip.offset + clip.duration) > clip.file_seconds for clip in fitting[units[0]]):
        return units[0]
    readings = [
        f"  `time_unit: {unit}` makes the first clip {fitting[unit][0].duration:g} s long"
        for unit in units
    ]
    raise ValueError("\n".join(["its times fit the audio in two units. Choose one:", *readings]))


def _clips(
    sample: Sample, columns: TimeColumns, cutting: Cutting, headers: dict[Recording, AudioHeader]
) -> list[_Clip]:
    clips = []
    for recording, row in sample:
        if recording in headers:
            with suppress(ValueError):
                offset, duration = cutting.span(row, columns, headers[recording].rate) or (0, None)
                if duration:
                    clips.append(_Clip(offset, duration, headers[recording].seconds, row))
    return clips


def _fit(clips: list[_Clip]) -> bool:
    def fits(clip: _Clip) -> bool:
        is_within = clip.offset + clip.duration <= clip.file_seconds + _SLACK
        is_audible = clip.duration >= _SHORTEST_CLIP and _speaking_rate(clip) < _FASTEST_SPEECH
        return is_within and is_audible

    return _most(fits, clips)


def _are_cut_already(clips: list[_Clip]) -> bool:
    """Tell whether each file is its span, so that the times are those in a longer recording."""
    later = [clip for clip in clips if clip.offset > _SLACK]
    return _most(lambda clip: abs(clip.duration - clip.file_seconds) < _SLACK / 2, later)


def _speaking_rate(clip: _Clip) -> float:
    return len(str(clip.row.get("text") or "")) / clip.duration


def _most(test: Callable[[_Clip], bool], clips: list[_Clip]) -> bool:
    return 2 * sum(map(test, clips)) > len(clips)


def _guess_channels(sample: Sample, read_header: HeaderReader) -> Channels:
    """Decide whether `channel` picks a channel. It may be a broadcaster's name, or only a note."""
    filled = [
        (each, row["channel"]) for each, row in sample if row.get("channel") not in (None, "")
    ]
    numbers = [channel_number(value) for _, value in filled]
    if 2 * numbers.count(None) > len(numbers):
        _refuse_named_sides(filled, read_header)
        return "ignore"
    headers = _headers((recording for recording, _ in filled), read_header)
    most_channels = max((header.channels for header in headers.values()), default=None)
    if most_channels == 1:
        return "ignore"
    if most_channels and most_channels in numbers and 0 not in numbers:
        return "from_1"
    return "from_0"


def _refuse_named_sides(names: list[tuple[Recording, Any]], read_header: HeaderReader) -> None:
    """Raise ValueError if rows give a file's channels names, such as `agent` and `customer`."""
    first: dict[Recording, Any] = {}
    for recording, name in names:
        if first.setdefault(recording, name) != name:
            header = read_header(recording)
            if header and header.channels > 1:
                raise ValueError(
                    f"its `channel` is {first[recording]!r:.40} or {name!r:.40} for one file, and "
                    "nothing says which channel each is. Write numbers in that column, or set "
                    "`channels: ignore` to mix the channels."
                )
            return


def _headers(
    recordings: Iterable[Recording], read_header: HeaderReader
) -> dict[Recording, AudioHeader]:
    """Return the headers of a few of the recordings, taken at even steps."""
    distinct = list(dict.fromkeys(recordings))
    spread = distinct[:: 1 + len(distinct) // (_FILES_OPENED + 1)]
    headers = {recording: read_header(recording) for recording in spread}
    return {recording: header for recording, header in headers.items() if header}
