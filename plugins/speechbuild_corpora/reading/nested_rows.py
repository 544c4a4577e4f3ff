"""Makes flat rows of JSON rows that hold their audio, their span or their segments further in."""

from collections.abc import Iterable, Iterator
from typing import Any

from speechbuild import BadRow
from speechbuild_corpora.reading.columns import ALIASES, plain_name
from speechbuild_corpora.reading.list_source import Record
from speechbuild_corpora.reading.spans import is_time_column

# No plurals: `timestamps` are those of words, and a row may have just two words.
_SPANS = ("timestamp", "time", "span", "interval")
_SEGMENTS = ("segments", "chunks", "utterances", "sentences")
_TEXTS = frozenset({"text", *ALIASES["text"]})
_IDS = frozenset({"id", *ALIASES["id"]})


def may_be_nested(row: dict[str, Any]) -> bool:
    """Tell whether a row has a key that `flattened` looks into."""
    return not row.keys().isdisjoint((*_SPANS, *_SEGMENTS))


def flattened(records: Iterable[Record | BadRow]) -> Iterator[Record | BadRow]:
    """Yield the records with their audio and times at the top, and one for each segment."""
    for record in records:
        if isinstance(record, BadRow):
            yield record
            continue
        origin, row = record
        _lift_audio(row)
        for each in _segments_of(row) or [row]:
            _lift_span(each)
            yield origin, each


def _lift_audio(row: dict[str, Any]) -> None:
    """Lift the file and its times out of SpeechBrain's `wav` or Hugging Face's `audio`."""
    if "audio_filepath" in row:
        return
    for key, inner in (("wav", "file"), ("audio", "path")):
        nested = row.get(key)
        if isinstance(nested, dict) and inner in nested:
            row[key] = nested[inner]
            row |= {edge: nested[edge] for edge in ("start", "stop") if edge in nested}


def _lift_span(row: dict[str, Any]) -> None:
    """Make a start and an end of `"timestamp": [1, 2]` or `"span": {"start": 1, "end": 2}`."""
    key = next((key for key in _SPANS if key in row), None)
    if key is None or _has_times(row):
        return
    span = row[key]
    if isinstance(span, list) and len(span) == 2 and isinstance(span[0], int | float | str):
        row["start"], row["end"] = row.pop(key)
    elif isinstance(span, dict) and _has_times(span):
        row |= row.pop(key)


def _segments_of(row: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a row for each transcribed segment, unless the row has a transcript of its own."""
    key = next((key for key in _SEGMENTS if isinstance(row.get(key), list)), None)
    if key is None or _has_text(row) or _has_times(row):
        return []
    segments = [dict(each) for each in row[key] if isinstance(each, dict)]
    for each in segments:
        _lift_span(each)
    if len(segments) < len(row[key]) or not any(map(_has_times, filter(_has_text, segments))):
        return []
    shared = {name: value for name, value in row.items() if name not in (key, "duration")}
    rows = []
    for number, segment in enumerate(segments):
        # A segment's own id may only count within its recording, as Whisper's does.
        own = {f"segment_{name}" if name in _IDS else name: each for name, each in segment.items()}
        ids = {name: f"{row[name]}-{number}" for name in _IDS if row.get(name) is not None}
        rows.append(shared | own | ids)
    return rows


def _has_times(row: dict[str, Any]) -> bool:
    names = (plain_name(key) for key in row)
    return any(is_time_column(name) for name in names if name not in ("duration", "length"))


def _has_text(row: dict[str, Any]) -> bool:
    return any(value for key, value in row.items() if plain_name(key) in _TEXTS)
