"""Writes values and comments as the lines of a recipe."""

import json
import os
import re
from pathlib import Path
from typing import Any

from speechbuild.errors import RecipeError

#: A line of the recipe, and its comment.
Line = tuple[str, str]

_COMMENT_COLUMN = 54


def commented(line: str, comment: str) -> str:
    """Return a line with its comment, which is in a column of its own."""
    if not comment:
        return line.rstrip()
    return f"{line:<{_COMMENT_COLUMN}}  # {comment}"


def _path_text(path: Path, folder: Path) -> str:
    """Return a path relative to the recipe's folder, unless it is far from that folder."""
    relative = os.path.relpath(path, folder)
    if relative.startswith("../../"):
        return str(path)
    if relative.startswith("~"):
        return f"./{relative}"
    return relative


def as_yaml(value: Any, folder: Path) -> str:
    """Return YAML that reads back as exactly this value, whatever characters a path has."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(as_yaml(each, folder) for each in value)}]"
    if isinstance(value, dict):
        items = (f"{key}: {as_yaml(each, folder)}" for key, each in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, Path):
        value = _path_text(value, folder)
    if not isinstance(value, str):
        return json.dumps(value)
    if re.fullmatch(r"[A-Za-z/][\w./-]*", value) and value.lower() not in ("true", "false", "null"):
        return value
    if re.search(r"\$\{[A-Za-z_]\w*\}|[\ud800-\udfff]", value):
        raise RecipeError(f"a recipe cannot hold the path {value!a}. Rename it, or link to it.")
    escaped = (
        each if each.isprintable() and each not in '"\\' else f"\\U{ord(each):08x}"
        for each in value
    )
    return f'"{"".join(escaped)}"'.replace("\\U00000009", "\\t")
