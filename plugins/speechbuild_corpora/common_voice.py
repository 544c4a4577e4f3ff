import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from speechbuild import BadRow, RecipeError, Source, Utterance
from speechbuild_corpora.reading.columns import AUDIO
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.parts import SourceSettings, as_sources
from speechbuild_corpora.reading.path_ids import IdMaker, PathIds
from speechbuild_corpora.reading.rows import ROWS_SAMPLED, utterance_of
from speechbuild_corpora.reading.sheet import Sheet

_ALIASES = {AUDIO: ("path",), "text": ("sentence",), "speaker": ("client_id",), "lang": ("locale",)}
_HELD_OUT = ("dev.tsv", "test.tsv")
_SPLITS = ("train.tsv", *_HELD_OUT)
_COUNTS = ("up_votes", "down_votes", "votes")
_CSV_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class CommonVoice(Source):
    """One language of Mozilla Common Voice: clips/, and tables such as validated.tsv."""

    name = "common_voice"

    #: A table, or the language's folder for its validated.tsv.
    path: Path

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise one table, a language's folder, or a folder of languages."""
        if path.is_file():
            return [{"path": path}] if _has_clips(path) else []
        if (path / "clips").is_dir():
            return as_sources({table.stem: {"path": table} for table in _usable_tables(path)})
        languages = sorted(clips.parent for clips in path.glob("[!.]*/clips"))
        tables = [table for language in languages for table in _usable_tables(language)]
        if len({table.parent for table in tables}) == 1:
            return as_sources({table.stem: {"path": table} for table in tables})
        return as_sources({f"{each.parent.name}-{each.stem}": {"path": each} for each in tables})

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row of the tables, marking those that dev.tsv or test.tsv holds out."""
        return self._rows(PathIds(self._rows, has_audio_root=True).make_id)

    def _rows(self, make_id: IdMaker) -> Iterator[Utterance | BadRow]:
        for table in self._tables():
            root = os.path.abspath(table.parent / "clips")
            # To name dev.tsv itself is to ask for its rows.
            held_out = {} if self.path.name in _HELD_OUT else _held_out_beside(table)
            for item in _sheet(table).rows():
                if isinstance(item, BadRow):
                    yield item
                    continue
                origin, cells = item
                row = tidy_cells(cells)
                part = held_out.get(row[AUDIO])
                utterance = utterance_of(row, root, origin, make_id)
                if part and isinstance(utterance, Utterance):
                    utterance = replace(utterance, held_out_in=part)
                yield utterance

    def _tables(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        for names in (["validated.tsv"], _SPLITS):
            tables = [self.path / name for name in names if (self.path / name).exists()]
            if tables:
                return tables
        raise RecipeError(
            f"{self.path} has no validated.tsv. Name a language's folder, or a table."
        )


def _sheet(table: Path) -> Sheet:
    """Open a table. Older releases are quoted as CSV. In newer ones, quote marks are text."""
    return Sheet(table, AUDIO, _ALIASES, {})


def _held_out_beside(table: Path) -> dict[str, str]:
    """Return the publisher's dev and test clips, each with the name of its table."""
    clips: dict[str, str] = {}
    for other in map(table.with_name, _HELD_OUT):
        if other.is_file() and other.stat().st_size:
            clips |= dict.fromkeys(_clips(other), other.name)
    return clips


def tidy_cells(cells: dict[str, str]) -> dict[str, Any]:
    """Return a row of any Common Voice table, with its counts as numbers and its text unquoted."""
    row: dict[str, Any] = dict(cells)
    for name in _COUNTS:
        with suppress(KeyError, ValueError, OverflowError):
            row[name] = int(float(row[name])) if row[name] else None
    # Sentences that a CSV writer quoted in an older release also stand among plain ones.
    quoted = _CSV_QUOTED.fullmatch(row.get("text", ""))
    if quoted and '""' in quoted[1]:
        row["text"] = quoted[1].replace('""', '"')
    # The first releases leave the extension out.
    if row[AUDIO] and not is_audio(row[AUDIO]):
        row[AUDIO] += ".mp3"
    return row


def _usable_tables(language: Path) -> list[Path]:
    """Return a table to train on and those held out. A small language's may have only headers."""
    held_out = list(filter(_has_clips, (language / name for name in _HELD_OUT)))
    if _has_clips(language / "train.tsv"):
        return [language / "train.tsv", *held_out]
    for table in (language / "validated.tsv", language / "other.tsv"):
        if _has_clips(table) and set(_clips(table)) - set(_held_out_beside(table)):
            return [table, *held_out]
    return held_out


def _has_clips(table: Path) -> bool:
    """Tell whether a table has Common Voice's columns, and its first rows are in clips/."""
    clips = table.parent / "clips"
    with suppress(RecipeError, FileNotFoundError):
        if clips.is_dir() and {"text", "speaker"} <= set(_sheet(table).names):
            return any(os.path.isfile(clips / name) for name in islice(_clips(table), ROWS_SAMPLED))
    return False


def _clips(table: Path) -> Iterator[str]:
    for item in _sheet(table).rows():
        if not isinstance(item, BadRow):
            yield tidy_cells(item[1])[AUDIO]
