"""Reads the ids that `filter` is to drop."""

import codecs
import json
import unicodedata
from pathlib import Path
from typing import Any


def comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip())


def read_ids(path: Path) -> frozenset[str]:
    """One id a line, or JSON: a list of ids or of suspects, or a validation.json."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8").replace("\ufeff", "")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} is not text; save the file as UTF-8")
    if path.suffix.lower() != ".json" and not text.lstrip().startswith(("[", "{")):
        ids = text.replace("\r", "\n").split("\n")
    else:
        try:
            ids = _ids_in(json.loads(text), path)
        except json.JSONDecodeError as error:
            raise ValueError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
        except RecursionError:
            raise ValueError(f"{path} is nested too deeply") from None
    return frozenset(map(comparable, ids)) - {""}


def _ids_in(document: Any, path: Path) -> list[str]:
    lists = [document]
    if isinstance(document, dict):
        checks = [each for each in (document, *document.values()) if isinstance(each, dict)]
        lists = [each["suspects"] for each in checks if "suspects" in each]
    if not lists or not all(isinstance(each, list) for each in lists):
        raise ValueError(
            f"{path} is neither a list of ids nor a validation.json with `suspects`, which the "
            "rnnt check writes when `probe` is true"
        )
    ids = []
    for number, entry in enumerate((entry for each in lists for entry in each), 1):
        name = entry.get("id") if isinstance(entry, dict) else entry
        if type(name) not in (str, int):
            raise ValueError(f"{path}: entry {number} of the list has no id: {entry!r:.60}")
        ids.append(str(name))
    return ids
