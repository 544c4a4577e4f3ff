"""Finds the file that has a recording's text."""

import os
import unicodedata
from pathlib import Path

from speechbuild import Sidecar, Url, Utterance

_NOT_BOOKS = ("readme", "license", "licence", "copying", "notes", ".")


class TextFinder:
    """Looks beside recordings, and lists each folder once."""

    def __init__(self) -> None:
        self._books: dict[Path, list[str]] = {}

    def find(self, utterance: Utterance, named: Path | None) -> Sidecar | None:
        """Return a row's own .txt, or for a row without a text the book that it may be read from.

        A source joins the lines of a .txt, and headings, verse and wraps need those.
        """
        recording, has_text = utterance.recording, bool(utterance.fields.get("text"))
        if named and not has_text:
            return Sidecar(named.name, named)
        is_cue = has_text and recording.duration is not None
        if is_cue or recording.member or Url.parse(recording.path):
            return None
        audio = Path(recording.path)
        for name in (audio.stem, audio.name):
            own = audio.with_name(f"{name}.txt")
            if own.is_file():
                return Sidecar(own.name, own)
        if has_text:
            return None
        if audio.parent not in self._books:
            self._books[audio.parent] = _books_in(audio.parent)
        books = self._books[audio.parent]
        if len(books) == 1:
            return Sidecar(books[0], audio.with_name(books[0]))
        return Sidecar(", ".join(books[:5])) if books else None


def _books_in(folder: Path) -> list[str]:
    """Return the text files of a folder that are not the transcript of one file in it."""
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    texts = [name for name in names if name.lower().endswith(".txt")]
    others = set(names).difference(texts)
    taken = {_composed(each) for name in others for each in (name, os.path.splitext(name)[0])}
    return [
        name
        for name in texts
        if _composed(name[:-4]) not in taken and not name.lower().startswith(_NOT_BOOKS)
    ]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
