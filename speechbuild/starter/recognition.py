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
    kind: str
    #: As a recipe has them.
    sources: Sequence[Mapping[str, Any]]
    #: These describe the first rows of the first source.
    rows: int
    columns: set[str]
    speakers: int
    median_seconds: float | None
    faults: list[BadRow]


def recognise(path: Path) -> Corpus:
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
    for _ in range(1 + _WRAPPERS):
        yield path
        inner = list(islice(path.glob("[!._]*/"), 2))
        if len(inner) != 1:
            return
        (path,) = inner


def _describe(cls: type[Source], sources: Sequence[Mapping[str, Any]]) -> Corpus:
    own = {key: value for key, value in sources[0].items() if key not in SourceOptions.model_fields}
    source = cls(**own)
    rows = list(islice(source.utterances(), _ROWS))
    sound = [row for row in rows if isinstance(row, Utterance)]
    spread = sound[:: 1 + len(sound) // _HEADERS]
    seconds = [each for row in spread if (each := _seconds(source, row))]
    return Corpus(
        kind=cls.name,
        sources=sources,
        rows=len(rows),
        columns={
            name for row in sound for name, value in row.fields.items() if value not in (None, "")
        },
        speakers=len({str(row.fields.get("speaker")) for row in sound}),
        median_seconds=float(np.median(seconds)) if seconds else None,
        faults=[fault for row in rows if (fault := _fault(row))],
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
