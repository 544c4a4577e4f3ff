import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from speechbuild import BadRow, RecipeError, Utterance
from speechbuild_corpora.reading.columns import AUDIO
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.parts import PartedSource, Settings, as_sources
from speechbuild_corpora.reading.rows import utterance_of
from speechbuild_corpora.reading.sheet import Sheet

_ALIASES = {AUDIO: ("path",), "text": ("sentence",), "speaker": ("client_id",), "lang": ("locale",)}
_SPLITS = ("train.tsv", "dev.tsv", "test.tsv")


class CommonVoice(PartedSource):
    """One language of Mozilla Common Voice: clips/, and tables such as validated.tsv."""

    name = "common_voice"

    #: A table, or the language's folder for its validated.tsv.
    path: Path

    @classmethod
    def recognise(cls, path: Path) -> list[Settings]:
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
        for table in self._tables():
            self._parts.add(table.name)
            root = os.path.abspath(table.parent / "clips")
            for item in _sheet(table).rows():
                yield (
                    item if isinstance(item, BadRow) else utterance_of(_row(item[1]), root, item[0])
                )

    def _tables(self) -> list[Path]:
        if not self.path.is_dir():
            return [self.path]
        for names in (["validated.tsv"], _SPLITS):
            if tables := [self.path / name for name in names if (self.path / name).exists()]:
                return tables
        raise RecipeError(
            f"{self.path} has no validated.tsv. Name a language's folder, or a table."
        )


def _sheet(table: Path) -> Sheet:
    """Quote marks are text in the published tables, and many are never closed."""
    return Sheet(table, AUDIO, _ALIASES, {}, published_with="\t")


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
