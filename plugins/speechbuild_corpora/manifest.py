import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speechbuild import BadRow, Origin, Recording, Source, Utterance
from speechbuild_corpora.lines import read_lines


class Manifest(Source):
    """A NeMo manifest: JSON Lines with `audio_filepath`, and any other columns."""

    name = "manifest"

    path: Path
    #: What audio paths are relative to; by default the manifest's folder.
    audio_root: Path | None = None

    def utterances(self) -> Iterator[Utterance | BadRow]:
        root = os.path.abspath(self.audio_root or self.path.parent)
        for item in read_lines(self.path):
            if isinstance(item, BadRow):
                yield item
                continue
            origin, line = item
            try:
                yield _utterance(json.loads(line), root, origin)
            except json.JSONDecodeError as error:
                yield BadRow(origin, f"not valid JSON: {error.msg} (column {error.colno})")
            except (ValueError, RecursionError) as error:
                yield BadRow(origin, str(error))


def _utterance(row: Any, root: str, origin: Origin) -> Utterance:
    if not isinstance(row, dict):
        raise ValueError('expected an object on each line, as in {"audio_filepath": "a.wav"}')
    file = row.pop("audio_filepath", None)
    if not file or not isinstance(file, str):
        raise ValueError(f"the row has no audio_filepath; it has {', '.join(row) or 'nothing'}")
    path = os.path.join(root, file)
    offset = _seconds(row.pop("offset", None), "offset")
    # Without an offset the row means the whole file, and its duration is only a rounded note.
    stated = row.pop("duration", None)
    duration = None if offset is None else _seconds(stated, "duration")
    name = row.pop("id", None)
    if name in (None, ""):
        name = os.path.splitext(_relative(path, root))[0] + (f"@{offset!r}" if offset else "")
    elif type(name) not in (str, int):
        raise ValueError(f"id should be text or a whole number, not {name!r:.60}")
    if "text_normalized" in row and "normalized_text" not in row:
        row["normalized_text"] = row.pop("text_normalized")
    return Utterance(str(name), Recording(path, offset or 0.0, duration), row, origin)


def _relative(path: str, root: str) -> str:
    path = os.path.normpath(path)
    # relpath is slow enough to show in a rebuild.
    return path[len(root) + 1 :] if path.startswith(root + os.sep) else os.path.relpath(path, root)


def _seconds(value: Any, column: str) -> float | None:
    if value in (None, ""):
        return None
    try:
        return float(str(value))
    except ValueError:
        raise ValueError(f"{column} should be a number of seconds, not {value!r:.60}") from None
