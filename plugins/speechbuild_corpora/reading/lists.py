"""Recognises manifests and tables, by whether the audio that they name is there."""

import os
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from speechbuild import RecipeError, Source, Utterance
from speechbuild_corpora.reading.parts import Settings, as_sources, names_a_split

_ROWS, _FILES = 20, 200
_AUDIO_FOLDERS = ("wavs", "wav", "audio", "clips", "..", "../wavs", "../wav", "../audio")

Make = Callable[..., Source]


def recognise_lists(source: Make, path: Path, extensions: tuple[str, ...]) -> list[Settings]:
    """A file, the lists in a folder, or else those one level down, as in train/metadata.csv."""
    if path.is_file():
        with suppress(*() if path.name.lower().endswith(extensions) else (RecipeError,)):
            if _first_rows(source, {"path": path}):
                return [_with_its_audio(source, path) or {"path": path}]
        return []
    for pattern in ("[!.]*", "[!.]*/[!.]*"):
        files = (file for file in path.glob(pattern) if file.name.lower().endswith(extensions))
        # Those that lie beside their audio are transcripts, of which there may be millions.
        lists = (file for file in files if file.is_file() and not file.with_suffix(".wav").exists())
        if parts := _parts(source, sorted(islice(lists, _FILES))):
            names = {_name(file, path, list(parts)): each for file, each in parts.items()}
            return as_sources(names)
    return []


def _parts(source: Make, files: list[Path]) -> dict[Path, Settings]:
    parts = {}
    for file in files:
        with suppress(RecipeError):
            # A list of bare paths in a folder is a selection from the corpus, not the corpus.
            if any(row.fields for row in _first_rows(source, {"path": file})) and (
                found := _with_its_audio(source, file)
            ):
                parts[file] = found
    # A split's list that has a fault belongs in the recipe, where the fault will be named.
    kinds = {file.suffix for file in parts if names_a_split(file.name)}
    others = [file for file in files if file.suffix in kinds and names_a_split(file.name)]
    return {file: {"path": file} for file in others} | parts


def _with_its_audio(source: Make, file: Path) -> Settings | None:
    for folder in (None, *_AUDIO_FOLDERS):
        settings: Settings = {"path": file}
        if folder:
            settings["audio_root"] = Path(os.path.normpath(file.parent / folder))
        if any(os.path.isfile(row.recording.path) for row in _first_rows(source, settings)):
            return settings
    return None


def _first_rows(source: Make, settings: Settings) -> list[Utterance]:
    rows = islice(source(**settings).utterances(), _ROWS)
    return [row for row in rows if isinstance(row, Utterance)]


def _name(file: Path, folder: Path, files: list[Path]) -> str:
    """The shortest that tells it from the others."""
    namers: list[Callable[[Path], str]] = [
        lambda each: each.name.partition(".")[0],
        lambda each: each.parent.name,
    ]
    for namer in namers:
        if len(set(map(namer, files))) == len(files):
            return namer(file)
    return str(file.relative_to(folder))
