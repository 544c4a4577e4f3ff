import io
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO, Any

from pydantic import Field

from speechbuild import BadRow, Origin, RecipeError, Recording, Utterance
from speechbuild_corpora.reading.columns import ALIASES, field_names
from speechbuild_corpora.reading.files import Paths, composed, is_audio, locate
from speechbuild_corpora.reading.finding import Finder
from speechbuild_corpora.reading.parts import SourceSettings, numbered_parts, part_of
from speechbuild_corpora.reading.rows import Row, RowSource

# A column that repeats more than this, as FLEURS's `id` does, is not what tells rows apart.
_LEAST_DISTINCT = 0.9


class Parquet(RowSource):
    """Hugging Face audio datasets: Parquet files with each clip's bytes in a column."""

    name = "parquet"
    version = 1

    #: Files, or a folder of them.
    path: Paths
    #: The column of each field, `audio` included, where its name does not tell.
    columns: dict[str, str | None] = Field(default_factory=dict)

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise Parquet files that have an audio column, with a source for each series."""
        with suppress(RecipeError):
            if path.is_dir() or path.suffix == ".parquet":
                files = list(filter(_has_audio, Finder().expand(path, (".parquet",))))
                if files == [path]:
                    return [{"path": path}]
                return numbered_parts(path, files)
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row of each file, without reading its audio."""
        # The first file decides for all.
        is_usable: dict[str, bool] = {}
        files_by_id: dict[str, Path] = {}
        for path in self._finder.expand(self.path, (".parquet",)):
            self._parts.add(part_of(path))
            yield from self._cut(self._read(path, is_usable, files_by_id), self.columns)

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        """Open the bytes in a row's audio column, or the file that the row names."""
        if recording.member is None:
            return super().open(recording)
        from speechbuild_corpora.reading.parquet_files import read_audio

        column, _, row = recording.member.rpartition("/")
        return io.BytesIO(read_audio(recording.path, column, int(row)))

    def _read(
        self, path: Path, is_usable: dict[str, bool], files_by_id: dict[str, Path]
    ) -> Iterator[Row | BadRow]:
        # Here, since every build loads this plugin and few need pyarrow to plan.
        from speechbuild_corpora.reading import parquet_files as parquet

        file = parquet.open_file(path)
        try:
            audio = self._audio_column(parquet.audio_columns(file), file.schema_arrow.names)
            others = parquet.other_columns(file, path)
            mapped = {field: each for field, each in self.columns.items() if field != "audio"}
            columns = dict(
                zip(field_names(list(others), ALIASES, mapped), others.values(), strict=True)
            )
        except ValueError as error:
            raise RecipeError(f"{path}: {error}") from None
        names, root = parquet.audio_paths(file, path, audio), os.path.abspath(path.parent)
        if names and not is_usable:
            by_id = bool(mapped.get("id")) or _tells_apart(columns.get("id", ()))
            is_usable |= {"id": by_id, "path": _tells_apart(names)}
        for number, is_embedded in enumerate(parquet.are_embedded(file, path, audio)):
            row, name = {field: each[number] for field, each in columns.items()}, names[number]
            utterance_id = row.pop("id", None) if is_usable["id"] else None
            if utterance_id in (None, "") and name and is_usable["path"]:
                utterance_id = os.path.splitext(name)[0] if is_audio(name) else name
            utterance_id = "" if utterance_id is None else composed(str(utterance_id))
            # Some datasets count from 0 again in each file.
            if not utterance_id or (
                files_by_id.setdefault(utterance_id, path) != path and "id" not in mapped
            ):
                utterance_id = f"{Path(root).name}/{path.stem}/{number}"
            origin = Origin(path, number + 1)
            if is_embedded:
                recording = Recording(path, member=f"{audio}/{number:012d}")
            elif name:
                recording = Recording(locate(root, name))
            else:
                yield BadRow(origin, "its audio has neither bytes nor a path", utterance_id)
                continue
            yield Row(origin, recording, row, utterance_id)

    def _audio_column(self, candidates: list[str], names: list[str]) -> str:
        chosen = self.columns.get("audio") or None
        if chosen is None and "audio" in candidates:
            chosen = "audio"
        found = [name for name in candidates if chosen in (None, name)]
        if len(found) == 1:
            return found[0]
        if found:
            raise ValueError(f"choose the audio, as with `columns: {{audio: {found[0]}}}`")
        wanted = f"the column {chosen!r} is not one that holds" if chosen else "no column holds"
        raise ValueError(f"{wanted} the bytes of audio files. It has {', '.join(names)}.")


def _has_audio(path: Path) -> bool:
    from speechbuild_corpora.reading import parquet_files

    return bool(parquet_files.audio_columns(parquet_files.open_file(path)))


def _tells_apart(values: Sequence[Any]) -> bool:
    return len({str(each) for each in values if each is not None}) > _LEAST_DISTINCT * len(values)
