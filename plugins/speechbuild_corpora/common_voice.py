import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from speechbuild import BadRow, RecipeError, Source, Utterance
from speechbuild_corpora.reading.columns import AUDIO
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.parts import SourceSettings, as_sources
from speechbuild_corpora.reading.path_ids import IdMaker, PathIds
from speechbuild_corpora.reading.rows import utterance_of
from speechbuild_corpora.reading.sheet import Sheet

_ALIASES = {AUDIO: ("path",), "text": ("sentence",), "speaker": ("client_id",), "lang": ("locale",)}
_HELD_OUT = ("dev.tsv", "test.tsv")
_SPLITS = ("train.tsv", *_HELD_OUT)


class CommonVoice(Source):
    """One language of Mozilla Common Voice: clips/, and tables such as validated.tsv."""

    name = "common_voice"

    #: A table, or the language's folder for its validated.tsv.
    path: Path

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise one table, a language's folder, or a folder of languages."""
        if not ((path.parent if path.is_file() else path) / "clips").is_dir():
            languages = sorted(clips.parent for clips in path.glob("*/clips"))
            if len(languages) < 2:
                return []
            tables = [language / name for language in languages for name in _SPLITS]
            found = filter(_has_rows, tables)
            return as_sources({f"{each.parent.name}-{each.stem}": {"path": each} for each in found})
        tables = [path] if path.is_file() else [path / name for name in _SPLITS]
        # The tables of a small language may have a header and nothing more.
        parts = {each.stem: {"path": each} for each in tables if _has_rows(each)}
        if path.is_dir() and "train" not in parts and _has_rows(path / "validated.tsv"):
            return [{"path": path}]
        return as_sources(parts)

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row of the tables, marking those that dev.tsv or test.tsv holds out."""
        return self._rows(PathIds(self._rows, has_audio_root=True))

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
                row = _row(cells)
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
    """Open a table. Quote marks are text in the published ones, and many are never closed."""
    return Sheet(table, AUDIO, _ALIASES, {}, published_with="\t")


def _held_out_beside(table: Path) -> dict[str, str]:
    """Return the publisher's dev and test clips, each with the name of its table."""
    clips: dict[str, str] = {}
    for other in map(table.with_name, _HELD_OUT):
        if other.is_file() and other.stat().st_size:
            rows = (item[1] for item in _sheet(other).rows() if not isinstance(item, BadRow))
            clips |= {_row(cells)[AUDIO]: other.name for cells in rows}
    return clips


def _row(cells: dict[str, str]) -> dict[str, Any]:
    row: dict[str, Any] = dict(cells)
    for name in ("up_votes", "down_votes"):
        with suppress(KeyError, ValueError, OverflowError):
            row[name] = int(float(row[name])) if row[name] else None
    # The first releases leave the extension out.
    if row[AUDIO] and not is_audio(row[AUDIO]):
        row[AUDIO] += ".mp3"
    return row


def _has_rows(table: Path) -> bool:
    with suppress(RecipeError, FileNotFoundError):
        sheet = _sheet(table)
        return {"text", "speaker"} <= set(sheet.names) and any(True for _ in sheet.rows())
    return False
