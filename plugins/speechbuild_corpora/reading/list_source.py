"""What manifests and tables share: each row names an audio file."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from speechbuild import BadRow, Origin, RecipeError, Url, Utterance
from speechbuild_corpora.guessing.audio_root import AudioLocation, find_audio, find_audio_by_name
from speechbuild_corpora.guessing.values import names_audio
from speechbuild_corpora.reading.audio_by_name import AudioByName
from speechbuild_corpora.reading.columns import AUDIO
from speechbuild_corpora.reading.files import (
    AUDIO_EXTENSIONS,
    Places,
    Root,
    is_audio,
    locate,
    root_of,
)
from speechbuild_corpora.reading.lines import read_transcript
from speechbuild_corpora.reading.parts import SourceSettings, names_a_split
from speechbuild_corpora.reading.path_ids import IdMaker, PathIds
from speechbuild_corpora.reading.remote import FileChecker
from speechbuild_corpora.reading.rows import ROWS_SAMPLED, Row, RowSource, listed_row

Record = tuple[Origin, dict[str, Any]]


class OpenList(NamedTuple):
    """One list, with its columns decided."""

    #: Each row's values by field.
    records: Iterator[Record | BadRow]
    #: The settings that state those decisions. `columns` is always among them.
    settings: SourceSettings


class ListSource(RowSource):
    """Lists of audio files. A subclass opens one format."""

    #: The lists.
    path: Places
    #: What audio paths are relative to. By default each list's folder, or the folder near it that
    #: has the audio.
    audio_root: Url | Path | None = None
    #: What to take off the front of audio paths, such as a folder on another machine.
    strip_prefix: str = ""
    #: Whether to find each clip by its name alone, at any depth and with any extension.
    by_name: bool = False

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row of each list."""
        return self._utterances(PathIds(self._utterances, self.audio_root is not None).make_id)

    @classmethod
    def guess_settings(cls, file: Path, **stated: Any) -> SourceSettings:
        """Return the settings that state all that a build would guess about a list."""
        source = cls(path=file, **stated)
        opened = source._open(file)
        head = list(islice(opened.records, ROWS_SAMPLED))
        settings: SourceSettings = {"path": file}
        root, prefix = source._find_audio(file, _paths(head), may_have_moved=True)
        is_lost = not source._search(file, _paths(head), may_have_moved=True)
        above = source._search_by_name(file, _paths(head)) if is_lost else None
        if above:
            root, settings["by_name"] = root_of(above), True
            head = list(source._found_by_name(head, root))
        if root != root_of(file.parent):
            settings["audio_root"] = Path(root)
        if prefix:
            settings["strip_prefix"] = prefix
        rows = _rows(file, iter(head), root, prefix, lambda written, path, root: written)
        columns = opened.settings["columns"]
        cutting = source._cutting_settings(rows, columns, opened.settings.get("decimal") == ",")
        if "columns" in cutting and isinstance(columns, list):
            columns = [f"source_{name}" if name in ("start", "end") else name for name in columns]
        elif "columns" in cutting:
            columns = columns | cutting["columns"]
        settings |= opened.settings | cutting | {"columns": columns}
        return {name: value for name, value in settings.items() if value}

    def _open(self, file: Path | Url) -> OpenList:
        raise NotImplementedError

    def _utterances(self, make_id: IdMaker) -> Iterator[Utterance | BadRow]:
        for file in self._finder.expand_places(self.path):
            records, settings = self._open(file)
            head = list(islice(records, ROWS_SAMPLED))
            records = chain(head, records)
            if self.by_name:
                root, prefix = root_of(self.audio_root or file.parent), ""
                records = self._found_by_name(records, root)
            else:
                root, prefix = self._find_audio(file, _paths(head))
            rows = _rows(file, records, root, prefix, make_id)
            may_mix_splits, folders = self.by_name or file.name.startswith("metadata."), set()
            for item in self._cut(rows, settings["columns"], settings.get("decimal") == ","):
                if may_mix_splits:
                    folders.add((item.id or "").rpartition("/")[0])
                yield item
            # Hugging Face and AISHELL take the splits of one list from its clips' folders.
            named = {part for each in folders for part in each.split("/") if names_a_split(part)}
            self._parts |= named or {file.name}

    def _found_by_name(
        self, records: Iterable[Record | BadRow], root: Root
    ) -> Iterator[Record | BadRow]:
        """Yield the records with the path of each name."""
        audio = AudioByName(os.fspath(root), self._finder.walk(root))
        for record in records:
            if not isinstance(record, BadRow) and isinstance(record[1].get(AUDIO), str):
                origin, values = record
                try:
                    values[AUDIO] = audio.find(_without_prefix(values[AUDIO], self._prefix))
                except ValueError as error:
                    yield BadRow(origin, str(error))
                    continue
            yield record

    def _find_audio(
        self, file: Path | Url, paths: Sequence[str], may_have_moved: bool = False
    ) -> tuple[Root, str]:
        """Return what a list's paths are relative to, and the prefix to take off them."""
        try:
            found = self._search(file, paths, may_have_moved)
        except ValueError as error:
            raise RecipeError(f"{file}: {error}") from None
        if found is None:
            return root_of(self.audio_root or file.parent), self._prefix
        return root_of(found.root), self._prefix + found.prefix

    def _has_audio(self, file: Path | Url, paths: Sequence[str]) -> bool:
        """Tell whether a column names audio that exists."""
        if isinstance(self.audio_root or file, Url):
            root, is_file = root_of(self.audio_root or file.parent), FileChecker().is_file
            return any(is_file(locate(root, _with_extension(root, p, is_file))) for p in paths[:1])
        with suppress(ValueError):
            if self._search(file, paths, may_have_moved=True) is None:
                return self._search_by_name(file, paths) is not None
        return True

    def _search(
        self, file: Path | Url, paths: Sequence[str], may_have_moved: bool
    ) -> AudioLocation | None:
        if isinstance(file, Url) or isinstance(self.audio_root, Url):
            return None
        paths = [_without_prefix(path, self._prefix) for path in paths]
        return find_audio(file, paths, self.audio_root, may_have_moved)

    def _search_by_name(self, file: Path | Url, names: Sequence[str]) -> Path | None:
        if isinstance(file, Url) or isinstance(self.audio_root, Url):
            return None
        return find_audio_by_name(file, names, self.audio_root)

    @property
    def _prefix(self) -> str:
        return self.strip_prefix.replace("\\", "/")


def _paths(records: list[Record | BadRow]) -> list[str]:
    paths = (record[1].get(AUDIO) for record in records if not isinstance(record, BadRow))
    return [path for path in paths if isinstance(path, str)]


def _rows(
    file: Path | Url, records: Iterator[Record | BadRow], root: Root, prefix: str, make_id: IdMaker
) -> Iterator[Row | BadRow]:
    is_file = FileChecker().is_file
    for record in records:
        if isinstance(record, BadRow):
            yield record
            continue
        origin, values = record
        audio = values.get(AUDIO)
        if isinstance(audio, str) and (prefix or not _has_extension(audio)):
            values[AUDIO] = _with_extension(root, _without_prefix(audio, prefix), is_file)
        text_file = values.pop("text_filepath", None)
        if text_file and values.get("text") is None:
            written = _without_prefix(str(text_file), prefix)
            paths = [locate(each, written) for each in (root, root_of(file.parent))]
            try:
                text = read_transcript(next(filter(is_file, paths), paths[0]))
            except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
                text = BadRow(origin, "there is no such file")
            if isinstance(text, BadRow):
                yield BadRow(origin, f"its text_filepath, {text_file!r:.200}: {text.detail}")
                continue
            values["text"] = text
        yield listed_row(values, root, origin, make_id)


def _has_extension(written: str) -> bool:
    # A signed URL's query may end like the name of a file.
    return "?" not in written and (is_audio(written) or names_audio(written))


def _without_prefix(written: str, prefix: str) -> str:
    if prefix and written.replace("\\", "/").startswith(prefix):
        return written[len(prefix) :].lstrip("/\\")
    return written


def _with_extension(root: Root, written: str, is_file: Callable[[str], bool]) -> str:
    # An extension goes before the query of a signed URL.
    stem, mark, query = written, "", ""
    if written.startswith(("http://", "https://")):
        stem, mark, query = written.partition("?")
    if not written or is_audio(stem) or is_file(locate(root, written)):
        return written
    names = (stem + extension + mark + query for extension in (*AUDIO_EXTENSIONS, ".WAV", ".MP3"))
    return next((name for name in names if is_file(locate(root, name))), written)
