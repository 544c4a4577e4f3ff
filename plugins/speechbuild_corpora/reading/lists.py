"""Finds the manifests and tables in a folder, by whether the audio that they name is there."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from speechbuild import BadRow, RecipeError, Source, Utterance, open_text
from speechbuild_corpora.guessing.values import are_sentences
from speechbuild_corpora.reading.columns import AUDIO, ROW_ALIASES, as_fields
from speechbuild_corpora.reading.files import AUDIO_EXTENSIONS, composed, is_audio
from speechbuild_corpora.reading.finding import Finder
from speechbuild_corpora.reading.list_source import ListSource
from speechbuild_corpora.reading.own_exports import with_own_splits
from speechbuild_corpora.reading.parts import SourceSettings, as_sources, names_a_split
from speechbuild_corpora.reading.rows import ROWS_SAMPLED
from speechbuild_corpora.reading.sheet import Sheet
from speechbuild_corpora.reading.subsets import divide_by_subset

MANIFESTS = (".json", ".jsonl", ".ndjson", ".manifest", ".json.gz", ".jsonl.gz")
TABLES = (".csv", ".tsv", ".psv", ".txt", ".list", ".lst", ".csv.gz", ".tsv.gz")

_FILES, _AUDIO_NAMES, _CHARACTERS = 200, 20_000, 20_000
_BETWEEN_CELLS = re.compile(r"""["\t|;,]""")


def recognise_lists(
    source: type[ListSource], path: Path, extensions: tuple[str, ...]
) -> list[SourceSettings]:
    """Return the settings of a source for each list of rows at `path`.

    The lists are the file itself, or those in the folder, or else those up to two levels down, as
    in train/metadata.csv. Raise RecipeError for a list of the audio that cannot be read.
    """
    if path.is_file():
        return divide_by_subset(source, _recognise_file(source, path, extensions))
    for pattern in ("[!.]*", "[!.]*/[!.]*", "[!.]*/[!.]*/[!.]*"):
        parts: dict[Path, SourceSettings] = {}
        found = sorted(islice(_lists(path, pattern, extensions), _FILES))
        for file in sorted(found, key=lambda file: -file.stat().st_size):
            settings = _recognise_in_folder(source, file, path, _like_siblings(file, parts))
            if settings:
                parts[file] = settings
        if parts:
            files = _without_repeats(source, parts)
            named = {_name(file, path, files): parts[file] for file in files}
            return divide_by_subset(source, with_own_splits(path, as_sources(named)))
    return []


def lists_of_audio(folder: Path) -> list[Path]:
    """Return the lists at the top of a folder that say something about its audio."""
    files = sorted(islice(_lists(folder, "[!.]*", MANIFESTS + TABLES), _FILES))
    names = _audio_names(folder) if files else set()
    return [file for file in files if _mentions(file, names)]


def _recognise_file(
    source: type[ListSource], file: Path, extensions: tuple[str, ...]
) -> list[SourceSettings]:
    name = file.name.lower()
    if _has_format(file, extensions):
        return [source.guess_settings(file)]
    # Only a file with one of this format's extensions is taken to be a damaged list.
    with suppress(RecipeError):
        if extensions == MANIFESTS or not name.endswith(MANIFESTS):
            settings = source.guess_settings(file)
            if _utterances(_first_rows(source(**settings))):
                return [settings]
    return []


def _recognise_in_folder(
    source: type[ListSource], file: Path, folder: Path, stated: SourceSettings
) -> SourceSettings | None:
    try:
        settings = source.guess_settings(file, **stated)
        rows = _first_rows(source(**settings))
    except RecipeError as error:
        if _mentions(file, _audio_names(folder)):
            raise RecipeError(
                f"{error}\nIf {file.name} is no part of the corpus, move it."
            ) from None
        return None
    utterances = _utterances(rows)
    if not utterances:
        # `init` refuses such a list, and names the fault of its rows.
        return settings if rows and _mentions(file, _audio_names(folder)) else None
    # A list of bare paths in a folder is a selection from the corpus, not the corpus.
    says_more = any(row.fields or row.recording.duration for row in utterances)
    paths = [os.fspath(row.recording.path) for row in utterances]
    # Nor is a list of scores or labels, if the clips have their transcripts beside them.
    if not any(row.fields.get("text") or row.recording.duration for row in utterances):
        says_more &= not any(os.path.isfile(f"{os.path.splitext(path)[0]}.txt") for path in paths)
    if says_more and any("://" in path or os.path.isfile(path) for path in paths):
        return settings
    return None


def _like_siblings(file: Path, longer: dict[Path, SourceSettings]) -> SourceSettings:
    """Return the columns of a longer split beside this one. A few rows may not decide their own."""
    for other, settings in longer.items():
        is_sibling = other.parent == file.parent and other.suffix == file.suffix
        columns = settings.get("columns")
        if is_sibling and names_a_split(file.name) and isinstance(columns, list):
            with suppress(RecipeError):
                sheet = Sheet(file, AUDIO, ROW_ALIASES, as_fields(columns))
                # The longer list decides only what this one's values leave open.
                is_plain = any(map(are_sentences, sheet.sample))
                if not (sheet.header or is_plain) and len(sheet.sample) == len(columns):
                    return {"columns": columns}
    return {}


def _has_format(file: Path, extensions: tuple[str, ...]) -> bool:
    """Tell whether a file is of the formats with these extensions."""
    name = file.name.lower()
    # WeNet's data.list is JSON Lines.
    if name.endswith(".list"):
        with suppress(RecipeError, OSError), open_text(file) as stream:
            name = ".jsonl" if stream.read(2) == '{"' else name
    return name.endswith(extensions) or (name == "text" and ".txt" in extensions)


def _lists(folder: Path, pattern: str, extensions: tuple[str, ...]) -> Iterator[Path]:
    for file in folder.glob(pattern):
        if not (_has_format(file, extensions) and file.is_file()):
            continue
        # A built dataset's lists name clips too.
        if not _is_sidecar(file) and not file.with_name(".speechbuild").exists():
            yield file


def _is_sidecar(file: Path) -> bool:
    """Tell whether a file belongs to one clip. There may be millions of those."""
    beside = map(file.with_suffix, AUDIO_EXTENSIONS)
    if is_audio(file.stem):
        return True
    return file.suffix.lower() in (".txt", ".json") and any(each.exists() for each in beside)


def _audio_names(folder: Path) -> set[str]:
    names = (name for _, names in Finder().walk(folder) for name in names if is_audio(name))
    return {composed(name) for name in islice(names, _AUDIO_NAMES)}


def _mentions(file: Path, audio_names: set[str]) -> bool:
    """Tell whether lines near the top of a file have one of these names and something more."""
    stems = {os.path.splitext(name)[0] for name in audio_names}
    names = audio_names.union(stem for stem in stems if not stem.isdigit())
    count = 0
    with suppress(RecipeError), open_text(file) as stream:
        for line in stream.read(_CHARACTERS).split("\n"):
            cells = [cell.strip() for cell in _BETWEEN_CELLS.split(line) if cell.strip()]
            if cells[1:]:
                count += any(composed(re.split(r"[/\\]", cell)[-1]) in names for cell in cells)
    # A file of settings may name one clip of many.
    return count > 1 or count == len(audio_names) == 1


def _without_repeats(source: type[ListSource], parts: dict[Path, SourceSettings]) -> list[Path]:
    """Return the lists but for those whose clips the others have. Lists of splits come first."""
    if len(parts) == 1:
        return list(parts)
    clips: dict[Path, set[object]] = {}
    has_text = set()
    for file, settings in parts.items():
        clips[file] = set()
        for row in source(**settings).utterances():
            if isinstance(row, Utterance):
                path, offset = os.path.normpath(row.recording.path), row.recording.offset
                clips[file].add((path, offset, row.recording.channel))
                if row.fields.get("text"):
                    has_text.add(file)

    def rank(file: Path) -> tuple[bool, bool, int]:
        return file not in has_text, not names_a_split(file.name), -len(clips[file])

    kept: list[Path] = []
    seen: set[object] = set()
    for file in sorted(parts, key=rank):
        # People often leave the held-out rows in the list for training too.
        is_held_out = names_a_split(file.name) and "train" not in file.name.lower()
        if is_held_out:
            is_repeat = any(clips[file] == clips[other] for other in kept)
        else:
            is_repeat = bool(clips[file]) and clips[file] <= seen
        if not is_repeat:
            kept.append(file)
            seen |= clips[file]
    return sorted(kept)


def _first_rows(source: Source) -> list[Utterance | BadRow]:
    return list(islice(source.utterances(), ROWS_SAMPLED))


def _utterances(rows: list[Utterance | BadRow]) -> list[Utterance]:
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
