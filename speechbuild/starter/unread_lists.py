"""Finds the lists in a corpus's folder that its sources do not read, and says why not."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from speechbuild.dataset.format import DESCRIPTION, EXPORTED, LEFT_OUT
from speechbuild.errors import RecipeError
from speechbuild.starter.recognition import Corpus, UnknownLayoutError, recognise

_LIST = re.compile(
    r"text|transcripts?|prompts|metadata|txt\.done\.data"
    r"|[^.].*\.(csv|tsv|psv|txt|list|lst|json|jsonl|ndjson|manifest|parquet|xlsx?|ods"
    r"|wrd|ltr|trn|transcription)"
    r"(\.gz|\.cleaned)?",
    re.IGNORECASE,
)
_PROSE = re.compile(r"readme|licen[cs]e|copying|changelog|citation", re.IGNORECASE)
# Deeper down, these belong to one clip or one chapter.
_SIDECARS, _SIDECAR_DEPTH = (".txt", ".json", ".wrd", ".trn", ".trans.tsv", ".book.tsv"), 1
_TRANSCRIPT = re.compile(r".*\.(txt|lab|json|trn|srt|vtt|textgrid|eaf|xml)", re.IGNORECASE)
_SUBTITLES = (".srt", ".vtt", ".textgrid", ".stm", ".rttm")
#: So many transcripts in a folder show that its other files of that kind are transcripts too.
_CROWD = 4
_LISTS_TRIED = 50


def unread_lists(path: Path, corpus: Corpus) -> Iterator[tuple[Path, str]]:
    """Yield each list or folder of audio that the corpus's sources do not read, with the reason."""
    yield from _folders_beside(path, corpus)
    transcripts = _unread_transcripts(path, corpus)
    subtitles = _unread_subtitles(corpus)
    if subtitles:
        cause = (
            f"the {corpus.kind} source gives more. To read subtitles, give their path to `init`."
        )
        yield subtitles, cause
    elif transcripts:
        cause = "it is named for a clip. A clip's own transcript must be a .txt or .lab beside it."
        yield transcripts[0], cause
    # The opening of Parquet files is not noted.
    reads_parquet = corpus.kind == "parquet"
    exported = _exported_files(path) if corpus.kind == "export" else set()
    crowded = Counter((file.parent, file.suffix) for file in transcripts)
    unread = [
        file
        for file in _lists(path)
        if os.path.abspath(file) not in corpus.files_read
        and not (reads_parquet and file.suffix == ".parquet")
        and file not in exported
        and file not in transcripts[:1]
        and crowded[file.parent, file.suffix] < _CROWD
    ]
    for file in unread[:_LISTS_TRIED]:
        yield file, _reason(file, corpus)
    for file in unread[_LISTS_TRIED:]:
        yield file, f"only the first {_LISTS_TRIED} such lists are tried"


def _exported_files(folder: Path) -> set[Path]:
    """Return the files that an export wrote. The source `export` stands for all its lists."""
    with suppress(OSError, ValueError, TypeError):
        return {folder / name for name in json.loads((folder / EXPORTED).read_bytes())}
    return set()


def _folders_beside(top: Path, corpus: Corpus) -> Iterator[tuple[Path, str]]:
    """Yield the corpora beside those subfolders that each hold a list and all its audio."""
    homes = set()
    for part in corpus.parts:
        places = [
            place for row in part.utterances for place in (row.origin.file, row.recording.path)
        ]
        tops = {os.path.relpath(place, top).partition(os.sep)[0] for place in places}
        if len(tops) != 1 or part.settings.get("path") == top:
            return
        homes |= tops
    others = (each for each in sorted(top.glob("[!._]*/")) if each.name not in homes)
    for folder in islice(others, _LISTS_TRIED):
        with suppress(RecipeError, OSError):
            kind = recognise(folder).kind
            yield folder, f"it needs a {kind} source. To read it, give its path to `init`."


def _unread_transcripts(top: Path, corpus: Corpus) -> list[Path]:
    """Return the files that are named for the first clips, if the corpus has no text."""
    rows = [row for part in corpus.parts for row in part.utterances]
    if any(row.fields.get("text") for row in rows):
        return []
    stems = {Path(row.recording.path).stem for row in rows if row.recording.member is None}
    return sorted(
        Path(folder, name)
        for folder, _, names in os.walk(top)
        for name in filter(_TRANSCRIPT.fullmatch, names)
        if name.partition(".")[0] in stems and os.path.join(folder, name) not in corpus.files_read
    )


def _unread_subtitles(corpus: Corpus) -> Path | None:
    """Return the first file of subtitles that is named for a long recording, if it is not read."""
    if corpus.kind == "subtitles":
        return None
    files = {Path(row.recording.path) for row, _ in corpus.long_rows}
    for folder in sorted({file.parent for file in files}):
        stems = tuple(f"{file.stem}." for file in files if file.parent == folder)
        for found in sorted(folder.glob("*")):
            if found.name.startswith(stems) and found.name.lower().endswith(_SUBTITLES):
                return found
    return None


def _lists(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        # A built dataset is no part of the corpus.
        if ".speechbuild" in subfolders:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        if EXPORTED in names:
            names = [name for name in names if name not in (DESCRIPTION, LEFT_OUT)]
        is_deep = len(Path(folder).relative_to(top).parts) > _SIDECAR_DEPTH
        others = {name.partition(".")[0] for name in names if not _LIST.fullmatch(name)}
        for name in sorted(filter(_LIST.fullmatch, names)):
            could_be_sidecar = is_deep or name.partition(".")[0] in others
            if not (_PROSE.match(name) or (could_be_sidecar and name.lower().endswith(_SIDECARS))):
                yield Path(folder, name)


def _reason(file: Path, corpus: Corpus) -> str:
    if file.suffix.lower() in (".xls", ".xlsx", ".ods"):
        return "it is a workbook. Save it as CSV."
    try:
        own = recognise(file)
    except UnknownLayoutError:
        return "no column of it names audio files"
    except RecipeError as error:
        return str(error).removeprefix(f"{file} ").replace(f"{file.parent}/", "")
    except OSError as error:
        return str(error.strerror)
    rows = own.parts[0].utterances
    if not own.columns and not any(row.recording.duration for row in rows):
        cause = "it has only paths"
    elif _clips(own) & _clips(corpus):
        cause = "the recipe has its clips from another list"
    else:
        cause = f"the recipe's {corpus.kind} source comes first"
    return f"{cause}. To read it instead, give its path to `init`."


def _clips(corpus: Corpus) -> set[str]:
    rows = (row for part in corpus.parts for row in part.utterances if row.origin.line)
    return {os.path.abspath(row.recording.path) for row in rows}
