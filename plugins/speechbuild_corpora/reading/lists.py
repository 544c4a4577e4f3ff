"""Recognises manifests and tables, by whether the audio that they name is there."""

import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from speechbuild import RecipeError, Source, Utterance
from speechbuild_corpora.reading.parts import Settings, as_sources

_ROWS, _FILES = 20, 200
_AUDIO_FOLDERS = ("wavs", "wav", "audio", "clips", "..")


def recognise_lists(
    source: Callable[..., Source], path: Path, extensions: tuple[str, ...]
) -> list[Settings]:
    """A file, the lists in a folder, or else those one level down, as in train/metadata.csv."""
    if path.is_file():
        return [found] if (found := _settings(source, path, must_exist=False)) else []
    for pattern in ("[!.]*", "[!.]*/[!.]*"):
        files = (file for file in path.glob(pattern) if file.name.lower().endswith(extensions))
        # Those that lie beside their audio are transcripts, of which there may be millions.
        lists = sorted(
            islice((file for file in files if not file.with_suffix(".wav").exists()), _FILES)
        )
        parts = {file: found for file in lists if (found := _settings(source, file))}
        if parts:
            return as_sources(
                {_name(file, path, list(parts)): each for file, each in parts.items()}
            )
    return []


def _settings(source: Callable[..., Source], file: Path, must_exist: bool = True) -> Settings:
    parses = False
    for folder in (None, *_AUDIO_FOLDERS):
        root = {"audio_root": Path(os.path.normpath(file.parent / folder))} if folder else {}
        try:
            rows = list(islice(source(path=file, **root).utterances(), _ROWS))
        except (RecipeError, IsADirectoryError):
            return {}
        paths = [row.recording.path for row in rows if isinstance(row, Utterance)]
        if any(map(os.path.isfile, paths)):
            return {"path": file, **root}
        if not (parses := bool(paths)):
            break
    return {"path": file} if parses and not must_exist else {}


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
