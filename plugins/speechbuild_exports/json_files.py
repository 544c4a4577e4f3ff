"""Writes JSON files in the style of a dataset's own."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

# JSON allows these in a string, and some readers end a line at them.
_ESCAPED_BREAKS = {point: f"\\u{point:04x}" for point in (0x85, 0x2028, 0x2029)}


def write_json(path: Path, content: Any) -> None:
    """Write indented JSON in UTF-8."""
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def json_line(row: Any) -> bytes:
    """Return a row as one line of JSON in UTF-8."""
    line = json.dumps(row, ensure_ascii=False)
    if not line.isascii():
        line = line.translate(_ESCAPED_BREAKS)
    return f"{line}\n".encode()


def write_json_lines(path: Path, rows: Iterable[Any]) -> None:
    """Write a new file with a line for each row."""
    with open(path, "xb") as file:
        file.writelines(map(json_line, rows))
