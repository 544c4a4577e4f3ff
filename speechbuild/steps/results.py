"""Checks what a step returned against what it declared, and stores it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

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

Encode = Callable[[Audio], bytes]


def store_outcome(
    step: Step, row: Row, outcome: Outcome, pack: PackWriter, encode: Encode
) -> Result:
    """Write an outcome's audio and arrays to a pack, and return the result to cache."""
    try:
        if isinstance(outcome, Drop):
            raise outcome
        pieces = _as_pieces(outcome)
        return Result([_store_piece(step, row, piece, pack, encode) for piece in pieces])
    except Drop as drop:
        reason, detail = printable(str(drop.reason)), redact_urls(printable(str(drop.detail)))
        return Result(drop=DropRecord(reason, detail, bool(drop.faulty)))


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


def _store_piece(step: Step, row: Row, piece: Piece, pack: PackWriter, encode: Encode) -> Output:
    if set(piece.fields) != set(written_names(step)):
        raise BuildError(
            f"it returned the fields {list(piece.fields)}, but `writes` has {written_names(step)}"
        )
    scalars, blobs, cut = {}, {}, None
    for field in step.writes:
        if isinstance(field, Array):
            value = piece.fields[field.name]
            if isinstance(value, Audio):
                blobs[field.name] = _store_audio(field.name, value, pack, encode)
            else:
                blobs[field.name] = _store_array(field, value, pack)
            continue
        value = piece.fields[field]
        if field == "recording":
            cut = _cut_of(value, row)
        elif field == "audio" or isinstance(value, Audio):
            blobs[field] = _store_audio(field, value, pack, encode)
        else:
            scalars[field] = _as_scalar(field, value)
    return Output(str(piece.suffix), scalars, blobs, cut)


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


def _as_scalar(field: str, value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        raise BuildError(f"{field!r} is an array. Declare it in `writes` as Array({field!r}).")
    if field in ("text", "speaker") and not isinstance(value, str):
        raise BuildError(f"{field!r} should be a str, not a {type(value).__name__}")
    try:
        return as_json(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError) as error:
        raise BuildError(f"{field!r} cannot be stored: {error}") from None
