"""Reads JSON Lines, or one JSON array, a row at a time."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from speechbuild import BadRow, Origin, open_text
from speechbuild_corpora.reading import lines

_CHUNK = 1 << 16
_GAP = re.compile(r"[\s,]*")
_decode_one = json.JSONDecoder().raw_decode

Row = tuple[Origin, dict[str, Any]]


def read_json_rows(path: lines.StrPath) -> Iterator[Row | BadRow]:
    with open_text(path) as file:
        start = file.read(_CHUNK)
        if re.match(r"\s*\[\s*[{\]]", start):
            yield from _array(path, file, start)
            return
    for item in lines.read_lines(path):
        if isinstance(item, BadRow):
            yield item
            continue
        origin, line = item
        try:
            yield _row(origin, _parse(line))
        except json.JSONDecodeError as error:
            yield BadRow(origin, f"not valid JSON: {error.msg} (column {error.colno})")
        except (ValueError, RecursionError) as error:
            yield BadRow(origin, str(error))


def _parse(line: str) -> Any:
    """msgspec is several times as fast, and `json` takes NaN and says where an error is."""
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:
        return json.loads(line)


def _row(origin: Origin, value: Any) -> Row | BadRow:
    if isinstance(value, dict):
        return origin, value
    return BadRow(origin, f"expected an object for each row, not {value!r:.60}")


def _array(path: lines.StrPath, file: IO[str], text: str) -> Iterator[Row | BadRow]:
    """Past an error there is no telling where the next row begins, so the file is refused."""
    at = text.index("[") + 1
    line = 1 + text.count("\n", 0, at)
    while True:
        start = gap.end() if (gap := _GAP.match(text, at)) else at
        origin = Origin(path, line + text.count("\n", at, start))
        if text.startswith("]", start):
            if (text[start + 1 :] + file.read(_CHUNK)).strip():
                raise lines.refusal(origin, "more follows the end of the JSON array")
            return
        try:
            value, end = _decode_one(text, start)
        except json.JSONDecodeError as error:
            is_too_long = len(text) - at > lines.MAX_LINE
            if not is_too_long and (more := file.read(max(_CHUNK, len(text) - at))):
                text, at = text[at:] + more, 0
                continue
            if is_too_long and (error.pos > len(text) - _CHUNK or "Unterminated" in error.msg):
                raise lines.too_long(origin) from None
            place = Origin(path, line + text.count("\n", at, error.pos))
            raise lines.refusal(place, f"not valid JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            raise lines.refusal(origin, str(error)) from None
        cause = lines.undecodable(text[start:end])
        yield BadRow(origin, cause) if cause else _row(origin, value)
        line, at = line + text.count("\n", at, end), end
