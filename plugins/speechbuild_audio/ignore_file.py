"""Reads the ids and paths that `filter` is to drop."""

import json
import pickletools
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

from speechbuild import read_text

# All that the pickle of a list, a tuple or a set of strings has, beside the strings.
_STRUCTURE = {
    *("PROTO", "FRAME", "STOP", "MARK", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT"),
    *("GET", "BINGET", "LONG_BINGET", "EMPTY_LIST", "LIST", "APPEND", "APPENDS", "EMPTY_TUPLE"),
    *("TUPLE", "TUPLE1", "TUPLE2", "TUPLE3", "EMPTY_SET", "FROZENSET", "ADDITEMS", "REDUCE"),
}
# Of the lines in a flagged.jsonl, these do not show that a clip is one too many.
_HARMLESS_FLAGS = ("same_id", "same_id_across_splits", "shorter_than_stated", "longer_than_stated")
_PICKLED_SET_TYPES = ("builtins set", "__builtin__ set")


class IgnoreEntry(NamedTuple):
    """An id or a path in an ignore file."""

    name: str
    #: None for any source.
    source: str | None = None


def comparable(name: str) -> str:
    """Return an id or a path in the form in which entries are compared: stripped, in NFC."""
    return unicodedata.normalize("NFC", name.strip())


def read_entries(path: Path) -> list[IgnoreEntry]:
    """Return the distinct entries of an ignore file. Raise ValueError if it is malformed.

    The file has an entry on each line, or is NeMo's pickled list, a JSON list, a validation.json or
    a flagged.jsonl.
    """
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if content.startswith(b"\x80") or path.suffix.lower() in (".pkl", ".pickle"):
        items: list[Any] = _pickled(content, path)
    else:
        items = _written(_decoded(path), path)
    entries = []
    for number, item in enumerate(items, 1):
        fields = item if isinstance(item, dict) else {"id": item}
        if fields.get("reason") in _HARMLESS_FLAGS:
            continue
        name, source = fields.get("id", fields.get("audio_filepath")), fields.get("source")
        if type(name) not in (str, int):
            raise ValueError(f"{path}: entry {number} of the list has no id: {item!r:.60}")
        entries.append(
            IgnoreEntry(comparable(str(name)), source if isinstance(source, str) else None)
        )
    return [entry for entry in dict.fromkeys(entries) if entry.name]


def _pickled(content: bytes, path: Path) -> list[str]:
    """Return the strings in a pickle's instructions, without carrying any of those out."""
    names = []
    try:
        for opcode, argument, _ in pickletools.genops(content):
            if "UNICODE" in opcode.name or "STRING" in opcode.name:
                names.append(str(argument))
            elif opcode.name not in _STRUCTURE and argument not in _PICKLED_SET_TYPES:
                raise ValueError(f"it has the instruction {opcode.name}")
    except (ValueError, MemoryError) as error:
        raise ValueError(f"{path} is not a pickled list of plain strings: {error}") from None
    return names


def _decoded(path: Path) -> str:
    # Files that were joined with `cat` have a byte-order mark at the start of each part.
    text = read_text(path).replace("\ufeff", "")
    if "\0" in text:
        raise ValueError(f"{path} is not text; save the file as UTF-8")
    return text


def _written(text: str, path: Path) -> list[Any]:
    lines, suffix = text.split("\n"), path.suffix.lower()
    if suffix == ".jsonl":
        return [_parsed(line, path, at) for at, line in enumerate(lines) if line.strip()]
    # An id may begin with a bracket too.
    if suffix != ".json" and not "".join(text[:99].split()).startswith(('["', "[{", "[]", '{"')):
        return lines
    document = _parsed(text, path, 0)
    lists = [document]
    if isinstance(document, dict):
        checks = [each for each in (document, *document.values()) if isinstance(each, dict)]
        lists = [each["suspects"] for each in checks if "suspects" in each]
    if not lists or not all(isinstance(each, list) for each in lists):
        raise ValueError(
            f"{path} is neither a list of ids nor a validation.json with `suspects`, which the "
            "rnnt check writes when `probe` is true"
        )
    return [item for each in lists for item in each]


def _parsed(text: str, path: Path, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = lines_before + error.lineno
        raise ValueError(f"{path}:{line}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None
