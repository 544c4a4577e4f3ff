"""Checks what a step returned against what it declared, and stores it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from speechbuild.api.corpus_step import Table, Verdict
from speechbuild.api.source import Recording
from speechbuild.api.step import Array, Drop, Outcome, Piece, Step, written_names
from speechbuild.audio import Audio
from speechbuild.cache.packs import PackWriter
from speechbuild.cache.records import Blob, Output, Result
from speechbuild.dataset.format import encode_array
from speechbuild.drops import DropRecord
from speechbuild.errors import BuildError
from speechbuild.redaction import redact_urls
from speechbuild.sources.rows import Row
from speechbuild.sources.scalars import as_json, printable
from speechbuild.steps.times import check_times

Encode = Callable[[Audio], bytes]


def store_outcome(
    step: Step, row: Row, outcome: Outcome, pack: PackWriter, encode: Encode
) -> Result:
    """Write an outcome's audio and arrays to a pack, and return the result to cache."""
    try:
        if isinstance(outcome, Drop):
            raise outcome
        result = Result([], left_out={}, left_out_cuts={})
        for piece in _as_pieces(outcome):
            if isinstance(piece.fields, Drop):
                result.left_out[str(piece.suffix)] = _record_of(piece.fields)
                if piece.recording:
                    result.left_out_cuts[str(piece.suffix)] = _cut_of(piece.recording, row)
            else:
                output = _store_fields(step, row, piece.fields, pack, encode)
                result.outputs.append(replace(output, suffix=str(piece.suffix)))
        return result
    except Drop as drop:
        return Result(drop=_record_of(drop))


def result_of_verdict(step: Step, table: Table, row: int, verdict: Verdict) -> Result:
    """Return the result for what a corpus step made of one row of its table."""
    if isinstance(verdict, Drop):
        record = _record_of(verdict)
        if verdict.twin is not None:
            if not 0 <= verdict.twin < len(table):
                raise BuildError(f"its twin, {verdict.twin}, is no row of the table")
            record = replace(
                record,
                twin=(table.sources[verdict.twin], table.ids[verdict.twin]),
                twin_is_in_another_split=table.splits[verdict.twin] != table.splits[row],
            )
        return Result(drop=record)
    if verdict is None:
        return Result([Output()])
    if not isinstance(verdict, Mapping):
        raise BuildError(f"it returned a {type(verdict).__name__}, not a dict, a Drop or None")
    _check_names(step, verdict)
    return Result([Output(scalars={name: as_scalar(name, verdict[name]) for name in verdict})])


def _record_of(drop: Drop) -> DropRecord:
    reason, detail = printable(str(drop.reason)), redact_urls(printable(str(drop.detail)))
    return DropRecord(reason, detail, bool(drop.faulty))


def _check_names(step: Step, fields: Mapping[str, Any]) -> None:
    if set(fields) != set(written_names(step)):
        raise BuildError(
            f"it returned the fields {list(fields)}, but `writes` has {written_names(step)}"
        )


def _as_pieces(outcome: Outcome) -> Sequence[Piece]:
    if outcome is None or isinstance(outcome, Mapping):
        return [Piece("", outcome or {})]
    if not (isinstance(outcome, list | tuple) and all(isinstance(each, Piece) for each in outcome)):
        raise BuildError(
            f"it returned a {type(outcome).__name__}, not a dict, a Drop or a list of Piece"
        )
    if not outcome:
        raise Drop("no_pieces", "the step made no utterance of it")
    if len({piece.suffix for piece in outcome}) < len(outcome):
        raise BuildError("two of its pieces have the same suffix")
    return outcome


def _store_fields(
    step: Step, row: Row, fields: Mapping[str, Any], pack: PackWriter, encode: Encode
) -> Output:
    _check_names(step, fields)
    scalars, blobs, cut = {}, {}, None
    for field in step.writes:
        if isinstance(field, Array):
            value = fields[field.name]
            if isinstance(value, Audio):
                blobs[field.name] = _store_audio(field.name, value, pack, encode)
            else:
                blobs[field.name] = _store_array(field, value, pack)
            continue
        value = fields[field]
        if field == "recording":
            cut = _cut_of(value, row)
        elif field == "audio" or isinstance(value, Audio):
            blobs[field] = _store_audio(field, value, pack, encode)
        else:
            scalars[field] = as_scalar(field, value)
    for name in step.timed_fields:
        check_times(name, scalars[name])
    return Output(
        "", scalars, blobs, cut, _timing_of(fields.get("audio")), tuple(step.timed_fields)
    )


def _timing_of(audio: Audio | None) -> tuple[float, float] | None:
    if audio is None or (audio.start is None and audio.speed == 1):
        return None
    return float(audio.start or 0), float(audio.speed)


def _cut_of(recording: Any, row: Row) -> tuple[float, float | None]:
    if not isinstance(recording, Recording) or recording.digest != row.span.digest:
        raise BuildError("'recording' should be a cut of the recording that the step was given")
    duration = None if recording.duration is None else float(recording.duration)
    return float(recording.offset), duration


def _store_audio(field: str, audio: Any, pack: PackWriter, encode: Encode) -> Blob:
    if not isinstance(audio, Audio):
        raise BuildError(f"{field!r} should be an Audio, not a {type(audio).__name__}")
    if not len(audio.samples):
        raise Drop("empty", "no samples are left")
    if not np.isfinite(audio.samples).all():
        raise BuildError(f"{field!r} has samples that are not finite")
    return pack.add_blob(encode(audio), "int16", audio.samples.shape, audio.sample_rate)


def _store_array(field: Array, value: Any, pack: PackWriter) -> Blob:
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise BuildError(f"{field.name!r} should be an array of numbers, not of {array.dtype}")
    if field.time_axis is not None and not -array.ndim <= field.time_axis < array.ndim:
        raise BuildError(f"{field.name!r} has the shape {array.shape}: no axis {field.time_axis}")
    if array.dtype.kind in "fc" and not field.allow_nan and not np.isfinite(array).all():
        raise BuildError(
            f"{field.name!r} has values that are NaN or infinite. Raise Drop for such an "
            f"utterance, or declare that they are meant: Array({field.name!r}, allow_nan=True)."
        )
    return pack.add_blob(encode_array(array), array.dtype.name, array.shape)


def as_scalar(field: str, value: Any) -> Any:
    """Return a field's value as JSON gives it back, or raise BuildError."""
    if isinstance(value, np.ndarray) and value.ndim:
        raise BuildError(f"{field!r} is an array. Declare it in `writes` as Array({field!r}).")
    if field in ("text", "speaker") and not isinstance(value, str):
        raise BuildError(f"{field!r} should be a str, not a {type(value).__name__}")
    try:
        return as_json(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError) as error:
        raise BuildError(f"{field!r} cannot be stored: {error}") from None
