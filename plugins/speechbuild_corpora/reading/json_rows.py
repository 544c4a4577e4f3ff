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
# A string that has not ended by the end of the text.
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?\Z', re.DOTALL)
_decode_one = json.JSONDecoder().raw_decode

Row = tuple[Origin, dict[str, Any]]


def read_json_rows(path: lines.StrPath) -> Iterator[Row | BadRow]:
    """Yield each object of a file with its origin, or a BadRow for a row that is no object."""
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
    """Parse with msgspec, which is fast. Fall back on `json`, which takes NaN and places errors."""
    try:
        return msgspec.json.decode(line)
    except msgspec.DecodeError:
        return json.loads(line)


def _row(origin: Origin, value: Any) -> Row | BadRow:
    if isinstance(value, dict):
        return origin, value
    return BadRow(origin, f"expected an object for each row, not {value!r:.60}")


def _array(path: lines.StrPath, file: IO[str], text: str) -> Iterator[Row | BadRow]:
    """Yield the rows of a JSON array. An error refuses the file, as it hides the next row."""
    offset = text.index("[") + 1
    line = 1 + text.count("\n", 0, offset)
    while True:
        gap = _GAP.match(text, offset)
        assert gap
        start = gap.end()
        origin = Origin(path, line + text.count("\n", offset, start))
        if text.startswith("]", start):
            if (text[start + 1 :] + file.read(_CHUNK)).strip():
                raise lines.file_error(origin, "more follows the end of the JSON array")
            return
        try:
            value, end = _decode_one(text, start)
        except json.JSONDecodeError as error:
            if len(text) - offset <= lines.MAX_LINE:
                more = file.read(max(_CHUNK, len(text) - offset))
                if more:
                    text, offset = text[offset:] + more, 0
                    continue
            elif error.pos > len(text) - _CHUNK or _OPEN_STRING.match(text, error.pos):
                raise lines.too_long(origin) from None
            place = Origin(path, line + text.count("\n", offset, error.pos))
            raise lines.file_error(place, f"not valid JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            raise lines.file_error(origin, str(error)) from None
        cause = lines.undecodable(text[start:end])
        yield BadRow(origin, cause) if cause else _row(origin, value)
        line, offset = line + text.count("\n", offset, end), end
