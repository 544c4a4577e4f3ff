"""Finds the lists in a corpus's folder that its sources do not read, and says why not."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from speechbuild.dataset.format import DESCRIPTION, EXPORTED
from speechbuild.errors import RecipeError
from speechbuild.starter.recognition import Corpus, UnknownLayoutError, recognise

_LIST = re.compile(
    r"[^.].*\.(csv|tsv|psv|txt|list|lst|json|jsonl|ndjson|manifest|xlsx?|ods)(\.gz|\.cleaned)?",
    re.IGNORECASE,
)
_PROSE = re.compile(r"readme|licen[cs]e|copying|changelog|citation", re.IGNORECASE)
# Deeper down, these belong to one clip or one chapter.
_SIDECARS, _SIDECAR_DEPTH = (".txt", ".json", ".trans.tsv", ".book.tsv"), 1
_LISTS_TRIED = 50


def unread_lists(path: Path, corpus: Corpus) -> Iterator[tuple[Path, str]]:
    """Yield each list under a folder that the corpus's sources do not read, with the reason."""
    unread = (file for file in _lists(path) if os.path.abspath(file) not in corpus.files_read)
    for number, file in enumerate(unread):
        if number < _LISTS_TRIED:
            yield file, _reason(file, corpus)
        else:
            yield file, f"only the first {_LISTS_TRIED} such lists are tried"


def _lists(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        # A built dataset is no part of the corpus.
        if ".speechbuild" in subfolders:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        if EXPORTED in names and DESCRIPTION in names:
            names.remove(DESCRIPTION)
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
