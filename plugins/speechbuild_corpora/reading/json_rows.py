"""Reads JSON Lines, one JSON array, or one object of rows by id, a row at a time."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import msgspec

from speechbuild import BadRow, Origin, open_text
from speechbuild_corpora.reading import lines

_CHUNK = 1 << 16
_GAP = re.compile(r"[\s,]*")
# A string that has not ended by the end of the text.
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?\Z', re.DOTALL)
_COMMENTS_ABOVE = re.compile(r"\A(?:\s*(?:#|//).*\n)+")
_ARRAY = re.compile(r"\s*\[\s*[{\]]")
_KEY = re.compile(r'("(?:[^"\\]|\\.)*+")\s*:\s*')
_KEYED = re.compile(rf"\s*{{\s*{_KEY.pattern}{{")
# Not strict, so that a control character is text here as it is in a table.
_decode_one = json.JSONDecoder(strict=False).raw_decode

Row = tuple[Origin, dict[str, Any]]


def read_json_rows(path: lines.StrPath) -> Iterator[Row | BadRow]:
    """Yield each object of a file with its origin, or a BadRow for a row that is no object."""
    with open_text(path) as file:
        start = _COMMENTS_ABOVE.sub(lambda found: "\n" * found[0].count("\n"), file.read(_CHUNK))
        if _ARRAY.match(start) or _is_keyed(start):
            yield from _members(path, file, start)
            return
    for item in lines.read_lines(path):
        if isinstance(item, BadRow):
            yield item
            continue
        origin, line = item
        if line[0] != "{" and (line.startswith(("#", "//")) or lines.is_comment(line)):
            continue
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
        return json.loads(line, strict=False)


def _row(origin: Origin, value: Any) -> Row | BadRow:
    if isinstance(value, dict):
        return origin, value
    return BadRow(origin, f"expected an object for each row, not {value!r:.60}")


def _is_keyed(start: str) -> bool:
    """Tell whether a file is one object of objects, as SpeechBrain writes, and not JSON Lines."""
    if not _KEYED.match(start):
        return False
    first, _, rest = start.strip().partition("\n")
    with suppress(ValueError, RecursionError):
        return all(isinstance(each, dict) for each in json.loads(first).values()) and not rest
    return not rest.startswith("{")


def _members(path: lines.StrPath, file: IO[str], text: str) -> Iterator[Row | BadRow]:
    """Yield the rows of an array or object. An error refuses the file, as it hides the next row."""
    offset = len(text) - len(text.lstrip()) + 1
    is_keyed = text[offset - 1] == "{"
    line = 1 + text.count("\n", 0, offset)
    while True:
        gap = _GAP.match(text, offset)
        assert gap
        start = gap.end()
        origin = Origin(path, line + text.count("\n", offset, start))
        if text.startswith("}" if is_keyed else "]", start):
            if (text[start + 1 :] + file.read(_CHUNK)).strip():
                raise lines.file_error(origin, "more follows the end of the JSON value")
            return
        try:
            value, end = _decode_member(text, start, is_keyed)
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


def _decode_member(text: str, start: int, is_keyed: bool) -> tuple[Any, int]:
    """Return the row that begins at `start`, with its key as its id, and where it ends."""
    if not is_keyed:
        return _decode_one(text, start)
    key = _KEY.match(text, start)
    if not key:
        raise json.JSONDecodeError("Expecting a name in quote marks", text, start)
    value, end = _decode_one(text, key.end())
    if isinstance(value, dict):
        value = {"id": _decode_one(key[1])[0]} | value
    return value, end
