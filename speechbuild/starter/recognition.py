"""Asks each source whether a path is its layout, and looks at the first rows of the one that is."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from speechbuild.api.source import BadRow, Source, Utterance
from speechbuild.api.step import Drop
from speechbuild.audio import stated_duration
from speechbuild.callbacks import swallowed_errors
from speechbuild.errors import RecipeError
from speechbuild.recipe.schema import SourceOptions
from speechbuild.registry import Registry

_ROWS, _HEADERS = 1000, 20
# An archive often unpacks into a folder that has nothing but the corpus.
_WRAPPERS = 3


@dataclass
class Corpus:
    """What `speechbuild init` found at a path."""

    kind: str
    #: The settings of each source, as a recipe has them.
    sources: Sequence[Mapping[str, Any]]
    #: These describe the first rows of the first source.
    rows: int
    columns: set[str]
    speakers: int
    median_seconds: float | None
    faults: list[BadRow]


def recognise(path: Path) -> Corpus:
    """Return the corpus at a path, as the first source that knows its layout sees it."""
    if not path.exists():
        raise RecipeError(f"{path} does not exist")
    classes = Registry().all(Source)
    cause = "For a table with unusual columns, write a `table` source and set its `columns`."
    for order in sorted({cls.recognition_order for cls in classes}):
        for place in _unwrapped(path):
            for cls in (each for each in classes if each.recognition_order == order):
                try:
                    sources = cls.recognise(place)
                except RecipeError as error:
                    # Another source may yet be able to read it.
                    cause = f"As a {cls.name} source: {error}"
                    continue
                if sources:
                    return _describe(cls, sources)
    raise RecipeError(
        f"{path} is in no layout that a source knows: {', '.join(cls.name for cls in classes)}. "
        + cause
    )


def _unwrapped(path: Path) -> Iterator[Path]:
    """Yield the path, and then each folder that is the only one in the last."""
    for _ in range(1 + _WRAPPERS):
        yield path
        inner = list(islice(path.glob("[!._]*/"), 2))
        if len(inner) != 1:
            return
        (path,) = inner


def _describe(cls: type[Source], sources: Sequence[Mapping[str, Any]]) -> Corpus:
    options = SourceOptions.model_fields
    source = cls(**{key: value for key, value in sources[0].items() if key not in options})
    rows = list(islice(source.utterances(), _ROWS))
    utterances = [row for row in rows if isinstance(row, Utterance)]
    spread = utterances[:: 1 + len(utterances) // _HEADERS]
    seconds = list(filter(None, (_seconds(source, row) for row in spread)))
    columns: set[str] = set()
    for row in utterances:
        columns.update(name for name, value in row.fields.items() if value not in (None, ""))
    return Corpus(
        kind=cls.name,
        sources=sources,
        rows=len(rows),
        columns=columns,
        speakers=len({str(row.fields.get("speaker")) for row in utterances}),
        median_seconds=float(np.median(seconds)) if seconds else None,
        faults=list(filter(None, map(_fault, rows))),
    )


def _fault(row: Utterance | BadRow) -> BadRow | None:
    if isinstance(row, BadRow):
        return row
    if row.recording.digest or os.path.isfile(row.recording.path):
        return None
    return BadRow(row.origin, f"no such file: {row.recording.path}")


def _seconds(source: Source, row: Utterance) -> float | None:
    if row.recording.duration:
        return row.recording.duration
    with (
        suppress(Drop, OSError, ValueError),
        swallowed_errors(),
        source.open(row.recording) as stream,
    ):
        return stated_duration(stream)
    return None
