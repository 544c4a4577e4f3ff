import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from speechbuild import BadRow, Origin, RecipeError, Recording, Source, Utterance
from speechbuild_corpora.common_voice import tidy_cells
from speechbuild_corpora.reading.columns import AUDIO, tidied
from speechbuild_corpora.reading.files import composed, locate
from speechbuild_corpora.reading.mentions import mentioned_audio
from speechbuild_corpora.reading.numbers import stated_seconds
from speechbuild_corpora.reading.parts import SourceSettings, as_sources
from speechbuild_corpora.reading.sheet import Sheet

_TABLE, _REPORTS = "ss-corpus-", "ss-reported-audios-"
_ALIASES = {AUDIO: ("audio_file",), "text": ("transcription",), "speaker": ("client_id",)}
_SPLITS = ("train", "dev", "test")
_UNASSIGNED = "unassigned"


class CommonVoiceSpontaneous(Source):
    """One language of Common Voice Spontaneous Speech: audios/ and ss-corpus-LOCALE.tsv."""

    name = "common_voice_spontaneous"

    #: The language's folder, or its table.
    path: Path
    #: The rows with this `split`. Those that are `unassigned` have no validated transcription.
    subset: Literal["train", "dev", "test", "unassigned"] = "train"

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a language or a folder of languages, with a source for each split."""
        tables = _tables(path) or sorted(path.glob(f"[!.]*/{_TABLE}*.tsv"))
        parts: dict[str, SourceSettings] = {}
        for table in tables:
            if not (table.parent / "audios").is_dir():
                continue
            rows = (item[1] for item in _rows(table) if not isinstance(item, BadRow))
            present = {row["split"] for row in rows}
            prefix = f"{_locale(table)}-" if len(tables) > 1 else ""
            for subset in present & {_main_subset(present), *_SPLITS}:
                parts[prefix + subset] = {"path": table, "subset": subset}
        return as_sources(parts)

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield the rows of the subset. The language's main subset accounts for all other rows."""
        tables = _tables(self.path)
        if len(tables) != 1:
            raise RecipeError(f"{self.path} should have one {_TABLE}*.tsv, and has {len(tables)}")
        (table,) = tables
        root, reported = os.path.abspath(table.parent / "audios"), _reported(table)
        rows = list(_rows(table))
        present = {item[1]["split"] for item in rows if not isinstance(item, BadRow)}
        is_main = self.subset == _main_subset(present)
        # Releases from 3.0 on have reported clips in audios/, but no longer in the table.
        unlisted = dict(reported)
        for item in rows:
            if isinstance(item, BadRow):
                if is_main:
                    yield item
                continue
            origin, row = item
            file, split = row.pop(AUDIO), row.pop("split")
            unlisted.pop(file, None)
            if split != self.subset and not (is_main and split == _UNASSIGNED):
                continue
            if file in reported:
                yield _reported_row(origin, file, reported[file])
            elif split != self.subset:
                detail = "its transcription is not validated. `subset: unassigned` reads such rows."
                yield BadRow(origin, detail, _id_of(file), reason=_UNASSIGNED)
            else:
                milliseconds = stated_seconds(row.pop("duration_ms", None))
                stated = milliseconds / 1000 if milliseconds else None
                fields = tidied(row | {"lang": _locale(table)})
                yield Utterance(_id_of(file), Recording(locate(root, file)), fields, origin, stated)
        if is_main:
            yield from (_reported_row(origin, file, origin) for file, origin in unlisted.items())


def _rows(table: Path) -> Iterator[tuple[Origin, dict[str, Any]] | BadRow]:
    """Yield a table's rows, each with a known `split`."""
    for item in Sheet(table, AUDIO, _ALIASES, {}).rows():
        if isinstance(item, BadRow):
            yield item
            continue
        origin, row = item[0], tidy_cells(item[1])
        row["split"] = row.get("split", "").lower() or _UNASSIGNED
        if not row[AUDIO]:
            yield BadRow(origin, "the row has no audio_file")
        elif row["split"] not in (*_SPLITS, _UNASSIGNED):
            yield BadRow(origin, f"its split is {row['split']!r:.60}", _id_of(row[AUDIO]))
        else:
            yield origin, row


def _main_subset(present: set[str]) -> str:
    """Return the subset to train on. A young language has no validated rows yet."""
    return next((each for each in ("train", _UNASSIGNED, *_SPLITS) if each in present), "train")


def _reported(table: Path) -> dict[str, Origin]:
    files = sorted(table.parent.glob(f"{_REPORTS}*.tsv"))
    return {name: origin for file in files for name, origin in mentioned_audio(file).items()}


def _reported_row(origin: Origin, file: str, report: Origin) -> BadRow:
    detail = f"a listener reported it, in {Path(report.file).name}:{report.line}"
    return BadRow(origin, detail, _id_of(file), reason="reported")


def _tables(path: Path) -> list[Path]:
    if path.is_file():
        return [path] if path.name.startswith(_TABLE) else []
    return sorted(path.glob(f"{_TABLE}*.tsv"))


def _locale(table: Path) -> str:
    return table.stem.removeprefix(_TABLE)


def _id_of(file: str) -> str:
    return composed(os.path.splitext(file)[0])
