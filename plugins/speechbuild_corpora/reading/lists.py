"""Recognises manifests and tables, by whether the audio that they name is there."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from speechbuild import RecipeError, Source, Utterance
from speechbuild_corpora.reading.parts import SourceSettings, as_sources, names_a_split

_ROWS, _FILES = 20, 200
_AUDIO_FOLDERS = ("wavs", "wav", "audio", "clips", "..", "../wavs", "../wav", "../audio")

SourceFactory = Callable[..., Source]


def recognise_lists(
    source: SourceFactory, path: Path, extensions: tuple[str, ...]
) -> list[SourceSettings]:
    """Return the settings of a source for each list of rows at `path`.

    The lists are the file itself, or those in the folder, or else those one level down, as in
    train/metadata.csv.
    """
    if path.is_file():
        try:
            if _first_rows(source, {"path": path}):
                return [_with_its_audio(source, path) or {"path": path}]
        except RecipeError:
            # Only a file with one of our extensions is taken to be a damaged list.
            if path.name.lower().endswith(extensions):
                raise
        return []
    for pattern in ("[!.]*", "[!.]*/[!.]*"):
        files = (file for file in path.glob(pattern) if file.name.lower().endswith(extensions))
        # Files that lie beside their audio are transcripts, of which there may be millions.
        lists = (file for file in files if file.is_file() and not file.with_suffix(".wav").exists())
        parts = _parts(source, sorted(islice(lists, _FILES)))
        if parts:
            names = {_name(file, path, list(parts)): each for file, each in parts.items()}
            return as_sources(names)
    return []


def _parts(source: SourceFactory, files: list[Path]) -> dict[Path, SourceSettings]:
    parts = {}
    for file in files:
        with suppress(RecipeError):
            # A list of bare paths in a folder is a selection from the corpus, not the corpus.
            if not any(row.fields for row in _first_rows(source, {"path": file})):
                continue
            settings = _with_its_audio(source, file)
            if settings:
                parts[file] = settings
    # A split's list that has a fault belongs in the recipe, where the fault will be named.
    kinds = {file.suffix for file in parts if names_a_split(file.name)}
    others = [file for file in files if file.suffix in kinds and names_a_split(file.name)]
    return {file: {"path": file} for file in others} | parts


def _with_its_audio(source: SourceFactory, file: Path) -> SourceSettings | None:
    """Return the settings under which some of a list's audio exists, if there are any."""
    for folder in (None, *_AUDIO_FOLDERS):
        settings: SourceSettings = {"path": file}
        if folder:
            settings["audio_root"] = Path(os.path.normpath(file.parent / folder))
        if any(os.path.isfile(row.recording.path) for row in _first_rows(source, settings)):
            return settings
    return None


def _first_rows(source: SourceFactory, settings: SourceSettings) -> list[Utterance]:
    rows = islice(source(**settings).utterances(), _ROWS)
    return [row for row in rows if isinstance(row, Utterance)]


def _name(file: Path, folder: Path, files: list[Path]) -> str:
    """Return the shortest name that tells a file from the others."""
    namers: list[Callable[[Path], str]] = [
        lambda each: each.name.partition(".")[0],
        lambda each: each.parent.name,
    ]
    for namer in namers:
        if len(set(map(namer, files))) == len(files):
            return namer(file)
    return str(file.relative_to(folder))
