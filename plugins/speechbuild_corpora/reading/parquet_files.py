"""Reads a Parquet file's columns apart from its audio, and its audio a row at a time."""

import json
import os
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet

from speechbuild import Drop, RecipeError
from speechbuild_corpora.reading.columns import AUDIO, AUDIO_ALIASES, plain_name
from speechbuild_corpora.reading.lines import StrPath

# Threads that hash a file are up to half of this apart, and must find their rows still held.
_ROWS_PER_BATCH = 256
_TICKS_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_RATES = ("sampling_rate", "sample_rate", "sr")
# At the top level, a list of numbers under another name is more likely to be features or tokens.
_SAMPLES = ("array", "audio", "audio_array", "samples", "speech", "wav", "waveform")


def open_file(path: StrPath) -> Any:
    """Open a Parquet file. Raise RecipeError if it is damaged."""
    # This raises Python's own error if the file is missing or forbidden.
    open(path, "rb").close()
    with _wrap_errors(path):
        return pyarrow.parquet.ParquetFile(
            pa.OSFile(os.fsencode(path)), buffer_size=1 << 20, pre_buffer=False
        )


def audio_columns(file: Any) -> list[str]:
    """Return the columns of audio files' bytes or of samples. Images are stored in the same way."""
    features = _features(file)
    return [
        field.name
        for field in file.schema_arrow
        if (_holds_bytes(field.type) or rate_column(file, field.name))
        and features.get(field.name, {}).get("_type") != "Image"
    ]


def path_columns(file: Any) -> list[str]:
    """Return the columns whose names say that they are paths of audio, as in a table."""
    names = [
        field.name
        for field in file.schema_arrow
        if plain_name(field.name) in (AUDIO, *AUDIO_ALIASES, "audio_file_name")
        and "string" in str(field.type)
    ]
    return ["file_name"] if "file_name" in names else names


def rate_column(file: Any, column: str) -> str | None:
    """Return where the sample rate of a column of samples is, or None for any other column."""
    kind = file.schema_arrow.field(column).type
    places = list(_RATES)
    if pa.types.is_struct(kind) and kind.get_field_index("array") >= 0:
        kind, places = kind.field("array").type, [f"{column}.{each}" for each in _RATES] + places
    elif column not in _SAMPLES:
        return None
    if not _holds_samples(kind):
        return None
    return next((each for each in places if each in _leaves(file)), None)


def read_values(file: Any, path: StrPath, leaf: str) -> list[Any]:
    """Return each row's value of a column, or of a struct's field such as `audio.path`."""
    with _wrap_errors(path):
        values: list[Any] = file.read([leaf]).flatten()[0].to_pylist()
    return values


def other_columns(
    file: Any, path: StrPath, only: Container[str] | None = None
) -> dict[str, list[Any]]:
    """Return the values of each column that holds no audio, with class labels as names."""
    names = [
        field.name
        for field in file.schema_arrow
        if "binary" not in str(field.type) and not rate_column(file, field.name)
    ]
    if only is not None:
        names = [name for name in names if name in only]
    with _wrap_errors(path):
        table = file.read(names)
        columns = dict(zip(table.column_names, map(_as_list, table.columns), strict=True))
    for name, feature in _features(file).items():
        if name in columns and feature.get("_type") == "ClassLabel":
            labels = dict(enumerate(feature.get("names") or ()))
            if labels:
                columns[name] = [labels.get(each) for each in columns[name]]
    return columns


def audio_paths(file: Any, path: StrPath, column: str) -> list[str | None]:
    """Return each row's `path` in an audio column, or None where it has none."""
    leaf = f"{column}.path"
    if column in _leaves(file) and "string" in str(file.schema_arrow.field(column).type):
        leaf = column
    if leaf not in _leaves(file):
        return [None] * file.metadata.num_rows
    return read_values(file, path, leaf)


def audio_members(file: Any, path: StrPath, column: str) -> list[str | None]:
    """Return each row's `Recording.member`, or None if its audio is not in the file."""
    rates = rate_column(file, column)
    if rates:
        return [
            f"{column}/{row:012d}@{round(rate)}" if _is_rate(rate) else None
            for row, rate in enumerate(read_values(file, path, rates))
        ]
    if not _holds_bytes(file.schema_arrow.field(column).type):
        return [None] * file.metadata.num_rows
    embedded = enumerate(_are_embedded(file, path, column))
    return [f"{column}/{row:012d}" if is_there else None for row, is_there in embedded]


def read_audio(path: StrPath, member: str) -> bytes:
    """Return the audio file of a member, which is `column/row`, with `@rate` for samples."""
    column, _, place = member.rpartition("/")
    row, _, rate = place.partition("@")
    cell = _reader.read(path, column, int(row))
    if rate:
        from speechbuild_corpora.reading.sample_arrays import as_audio_file

        return as_audio_file(cell, int(rate))
    return bytes(cell.as_py() or b"")


def _as_list(column: Any) -> list[Any]:
    """Return a column's values as JSON can hold them: durations in seconds, and dates as text."""
    if pa.types.is_duration(column.type):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False)
        column = pyarrow.compute.divide(ticks, _TICKS_PER_SECOND[column.type.unit])
    elif pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    values: list[Any] = column.to_pylist()
    return values


def _is_rate(value: Any) -> bool:
    return type(value) in (int, float) and 1 <= value < 2**31


def _are_embedded(file: Any, path: StrPath, column: str) -> Iterator[bool]:
    """Yield whether each row has its audio's bytes, from the statistics if they tell."""
    leaf = _leaf(file, column)
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        statistics = group.column(_leaves(file).index(leaf)).statistics
        if statistics is not None and statistics.null_count in (0, group.num_rows):
            yield from [statistics.null_count == 0] * group.num_rows
            continue
        with _wrap_errors(path):
            for values in _batches(file, number, leaf):
                yield from values.is_valid().to_pylist()


class _AudioReader:
    """Parquet can be read only in order, so this keeps its place and its last few batches."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._version: object = None
        self._held: list[tuple[int, Any]] = []
        self._rest: Iterator[Any] = iter(())
        self._next = self._end = 0

    def read(self, path: StrPath, column: str, row: int) -> Any:
        """Return the cell of one row's audio. Raise Drop if its row group is damaged."""
        status = os.stat(path)
        version = path, column, status.st_ctime_ns, status.st_ino
        with self._lock:
            try:
                if version != self._version:
                    self._version, self._held, self._end = version, [], 0
                return self._read(path, column, row)
            except BaseException as error:
                self._version = None
                if isinstance(error, RecipeError | StopIteration):
                    raise Drop(
                        "unreadable_audio", "its row group is damaged", faulty=True
                    ) from None
                raise

    def _read(self, path: StrPath, column: str, row: int) -> Any:
        while True:
            for first, values in self._held:
                if first <= row < first + len(values):
                    return values[row - first]
            if not self._next <= row < self._end:
                self._start_group(open_file(path), column, row)
            with _wrap_errors(path):
                values = next(self._rest)
            self._held = [*self._held[-2:], (self._next, values)]
            self._next += len(values)

    def _start_group(self, file: Any, column: str, row: int) -> None:
        self._end, self._rest = 0, iter(())
        for number in range(file.num_row_groups):
            self._next, self._end = self._end, self._end + file.metadata.row_group(number).num_rows
            if row < self._end:
                self._rest = _batches(file, number, _leaf(file, column))
                return


_reader = _AudioReader()


def _batches(file: Any, group: int, leaf: str) -> Iterator[Any]:
    for batch in file.iter_batches(_ROWS_PER_BATCH, [group], [leaf], use_threads=False):
        values = batch[0]
        if pa.types.is_struct(values.type):
            yield pyarrow.compute.struct_field(values, 0)
        else:
            yield values


def _leaves(file: Any) -> list[str]:
    return [file.schema.column(number).path for number in range(file.metadata.num_columns)]


def _leaf(file: Any, column: str) -> str:
    if not pa.types.is_struct(file.schema_arrow.field(column).type):
        return column
    return f"{column}.array" if rate_column(file, column) else f"{column}.bytes"


def _holds_samples(kind: Any) -> bool:
    """Tell whether a type is a list of numbers, or a list of such lists."""
    for _ in range(2):
        if not (pa.types.is_nested(kind) and hasattr(kind, "value_type")):
            return False
        kind = kind.value_type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind):
            return True
    return False


def _holds_bytes(kind: Any) -> bool:
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _features(file: Any) -> dict[str, dict[str, Any]]:
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        features = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return {name: each for name, each in features.items() if isinstance(each, dict)}
    return {}


@contextmanager
def _wrap_errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        # Arrow gives damaged data an OSError too, but one without a number.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise RecipeError(f"{path} is not Parquet, or is damaged: {error}") from None
