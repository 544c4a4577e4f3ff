import io
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from pydantic import Field

from speechbuild import BadRow, Origin, RecipeError, Recording, Utterance
from speechbuild_corpora.guessing.columns import choose_headers, unnamed_texts
from speechbuild_corpora.guessing.values import as_cell
from speechbuild_corpora.reading.columns import ALIASES, field_names
from speechbuild_corpora.reading.files import Paths, composed, is_audio, locate
from speechbuild_corpora.reading.finding import Finder
from speechbuild_corpora.reading.own_exports import OwnIds, with_own_splits
from speechbuild_corpora.reading.parts import (
    SourceSettings,
    held_out_below,
    numbered_parts,
    part_of,
)
from speechbuild_corpora.reading.rows import ROWS_SAMPLED, Row, RowSource
from speechbuild_corpora.reading.subsets import divide_by_subset

# A column that repeats more than this, as FLEURS's `id` does, is not what tells rows apart.
_LEAST_DISTINCT = 0.9


class Parquet(RowSource):
    """Hugging Face audio datasets: Parquet with each clip's bytes, samples or `file_name`."""

    name = "parquet"
    version = 2

    #: Files, or a folder of them.
    path: Paths
    #: The column of each field, `audio` included, where its name does not tell.
    columns: dict[str, str | None] = Field(default_factory=dict)

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise Parquet files that hold or name audio, with a source for each series."""
        if path.is_file():
            if path.suffix != ".parquet":
                return []
            return divide_by_subset(cls, [cls._guess_settings(path)])
        files = []
        with suppress(RecipeError):
            found = Finder().expand(path, (".parquet",))
            files = list(filter(_holds_audio, found)) or list(filter(_names_audio, found))
        sources = with_own_splits(path, numbered_parts(path, files))
        return divide_by_subset(cls, [each | cls._guess_settings(each["path"]) for each in sources])

    @classmethod
    def _guess_settings(cls, paths: Path | list[Path]) -> SourceSettings:
        from speechbuild_corpora.reading import parquet_export

        source = cls(path=tuple(paths) if isinstance(paths, list) else paths)
        first = Finder().expand(source.path)[0]
        if parquet_export.is_exported(first):
            return {"path": paths}
        audio, fields, chosen = source._read_columns(first)
        # Only `init` takes a column of sentences for the text: one file's guess must hold for all.
        if fields.keys().isdisjoint(("text", "normalized_text")):
            sample = {name: list(map(as_cell, fields[name][:ROWS_SAMPLED])) for name in fields}
            texts = unnamed_texts(sample)
            if len(texts) == 1:
                chosen["text"] = texts[0]
        cutting = source._cutting_settings(source._read(first, {}, {}), {})
        columns = {"audio": audio} | chosen | cutting.get("columns", {})
        return {"path": paths} | cutting | {"columns": columns}

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row of each file, without reading its audio."""
        # Here, since every build loads this plugin and few need pyarrow to plan.
        from speechbuild_corpora.reading import parquet_export

        # The first file decides for all.
        is_usable: dict[str, bool] = {}
        files_by_id: dict[str, Path] = {}
        files = self._finder.expand(self.path, (".parquet",))
        own_ids = OwnIds(lambda: parquet_export.read_ids(files))
        for path in files:
            self._parts.add(part_of(path))
            if not self.columns and parquet_export.is_exported(path):
                yield from parquet_export.read_rows(path, own_ids)
                continue
            rows = self._cut(self._read(path, is_usable, files_by_id), self.columns)
            if path.stem == "metadata":
                rows = _marking_held_out(list(rows), path.parent)
            yield from rows

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        """Open the audio in a row's cell, or the file that the row names."""
        if recording.member is None:
            return super().open(recording)
        from speechbuild_corpora.reading.parquet_files import read_audio

        return io.BytesIO(read_audio(recording.path, recording.member))

    def _read_columns(self, path: Path) -> tuple[str, dict[str, list[Any]], dict[str, str | None]]:
        """Return the audio's column, the others' values by field, and the header of each field."""
        from speechbuild_corpora.reading import parquet_files as parquet

        file = parquet.open_file(path)
        try:
            holding, naming = parquet.audio_columns(file), parquet.path_columns(file)
            audio = self._audio_column(holding, naming, file.schema_arrow.names)
            others = parquet.other_columns(file, path)
            others.pop(audio, None)
            headers = dict(zip(field_names(list(others), {}, {}), others, strict=True))
            table = {
                name: list(map(as_cell, others[header][:ROWS_SAMPLED]))
                for name, header in headers.items()
            }
            stated = {field: each for field, each in self.columns.items() if field != "audio"}
            chosen = choose_headers(table, ALIASES, stated, exist=lambda column: False)
            fields = field_names(list(others), {}, chosen)
        except ValueError as error:
            raise RecipeError(f"{path}: {error}") from None
        named = {field: headers.get(field) for field in ALIASES if field in headers}
        named |= {field: name and headers.get(name, name) for field, name in chosen.items()}
        # To state the ids' column would keep it even where its values repeat.
        named.pop("id", None)
        return audio, dict(zip(fields, others.values(), strict=True)), named

    def _read(
        self, path: Path, is_usable: dict[str, bool], files_by_id: dict[str, Path]
    ) -> Iterator[Row | BadRow]:
        from speechbuild_corpora.reading import parquet_files as parquet

        file = parquet.open_file(path)
        audio, columns, _ = self._read_columns(path)
        names, root = parquet.audio_paths(file, path, audio), os.path.abspath(path.parent)
        if names and not is_usable:
            by_id = bool(self.columns.get("id")) or _tells_apart(columns.get("id", ()))
            is_usable |= {"id": by_id, "path": _tells_apart(names)}
        for number, member in enumerate(parquet.audio_members(file, path, audio)):
            row, name = {field: each[number] for field, each in columns.items()}, names[number]
            utterance_id = row.pop("id", None) if is_usable["id"] else None
            if utterance_id in (None, "") and name and is_usable["path"]:
                utterance_id = os.path.splitext(name)[0] if is_audio(name) else name
            utterance_id = "" if utterance_id is None else composed(str(utterance_id))
            # Some datasets count from 0 again in each file.
            if not utterance_id or (
                files_by_id.setdefault(utterance_id, path) != path and "id" not in self.columns
            ):
                utterance_id = f"{Path(root).name}/{path.stem}/{number}"
            origin = Origin(path, number + 1)
            if member:
                recording = Recording(path, member=member)
            elif name:
                recording = Recording(locate(root, name))
            else:
                yield BadRow(origin, "its audio has no bytes, sample rate or path", utterance_id)
                continue
            yield Row(origin, recording, row, utterance_id)

    def _audio_column(self, holding: list[str], naming: list[str], names: list[str]) -> str:
        """Choose among the columns that hold audio, or else among those that name its files."""
        chosen = self.columns.get("audio")
        if chosen:
            if chosen not in names:
                raise ValueError(f"there is no column {chosen!r}, only {', '.join(names)}")
            return chosen
        found = ["audio"] if "audio" in holding else holding or naming
        if len(found) > 1:
            raise ValueError(f"choose the audio, as with `columns: {{audio: {found[0]}}}`")
        if not found:
            raise ValueError(
                "no column holds audio files, samples with a `sampling_rate`, or a `file_name`. "
                f"It has {', '.join(names)}."
            )
        return found[0]


def _holds_audio(path: Path) -> bool:
    from speechbuild_corpora.reading import parquet_files as parquet

    return bool(parquet.audio_columns(parquet.open_file(path)))


def _names_audio(path: Path) -> bool:
    """Tell whether a file lists audio that exists, or is an AudioFolder's metadata."""
    from speechbuild_corpora.reading import parquet_files as parquet

    file, root = parquet.open_file(path), os.path.abspath(path.parent)
    for column in parquet.path_columns(file):
        names = list(filter(None, parquet.audio_paths(file, path, column)[:ROWS_SAMPLED]))
        for name in filter(is_audio, names):
            if path.stem == "metadata" or os.path.isfile(locate(root, name)):
                return True
    return False


def _marking_held_out(rows: list[Utterance | BadRow], root: Path) -> Iterator[Utterance | BadRow]:
    """Yield an AudioFolder's rows. If only some are in a folder such as test/, mark those."""
    folders = {os.path.dirname(row.recording.path) for row in rows if isinstance(row, Utterance)}
    parts = {folder: held_out_below(root, folder) for folder in folders}
    is_mixed = None in parts.values()
    for row in rows:
        if is_mixed and isinstance(row, Utterance):
            row = replace(row, held_out_in=parts[os.path.dirname(row.recording.path)])
        yield row


def _tells_apart(values: Sequence[Any]) -> bool:
    return len({str(each) for each in values if each is not None}) > _LEAST_DISTINCT * len(values)
