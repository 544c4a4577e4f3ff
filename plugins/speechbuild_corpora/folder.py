import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from speechbuild import BadRow, Origin, Utterance
from speechbuild_corpora.reading.files import composed, is_audio, relative, walk
from speechbuild_corpora.reading.parts import PartedSource, Settings, as_sources, names_a_split
from speechbuild_corpora.reading.transcripts import paired

# A .txt is what people wrote. A .lab beside it is the aligner's copy.
_TRANSCRIPTS = (".lab", ".txt")
_NOT_TRANSCRIPTS = ("readme", "license", "licence", "copying", "notes")


class Folder(PartedSource):
    """Every audio file under a folder, with the .txt or .lab of the same name if there is one."""

    name = "folder"
    recognition_order = 9

    path: Path
    #: What the name of each folder directly under `path` is.
    subfolders: Literal["speaker", "label"] | None = None

    @classmethod
    def recognise(cls, path: Path) -> list[Settings]:
        if not path.is_dir():
            return []
        tops = _with_audio(path)
        if len(tops) > 1 and all(names_a_split(top.name) for top in tops):
            return as_sources({top.name: cls._guess(top) for top in tops})
        return [cls._guess(path)] if tops or _has_audio(path) else []

    @classmethod
    def _guess(cls, path: Path) -> Settings:
        if len(_with_audio(path)) < 2:
            return {"path": path}
        rows = islice(cls(path=path).utterances(), 200)
        has_text = any(isinstance(row, Utterance) and "text" in row.fields for row in rows)
        return {"path": path, "subfolders": "speaker" if has_text else "label"}

    def utterances(self) -> Iterator[Utterance | BadRow]:
        root = os.path.abspath(self.path)
        for folder, names in walk(root):
            prefix = "" if folder == root else f"{relative(folder, root)}/"
            top = prefix.partition("/")[0]
            fields = {str(self.subfolders): top} if self.subfolders and top else {}
            transcripts = {
                composed(name[:-4]): f"{folder}/{name}"
                for extension in _TRANSCRIPTS
                for name in names
                if name.lower().endswith(extension)
            }
            stems = {name: composed(os.path.splitext(name)[0]) for name in filter(is_audio, names)}
            self._parts.update([top] * bool(stems and names_a_split(top)))
            for name, stem in stems.items():
                own = {"text": transcripts[stem]} if stem in transcripts else {}
                yield paired(prefix + stem, f"{folder}/{name}", own, fields)
            orphans = transcripts.keys() - stems.values()
            # Where no clip has a transcript, text files are something else.
            for stem in sorted(orphans) if len(orphans) < len(transcripts) else ():
                if not stem.lower().startswith(_NOT_TRANSCRIPTS):
                    cause = "no audio file has the name of this transcript"
                    yield BadRow(Origin(transcripts[stem]), cause, composed(prefix + stem))


def _has_audio(folder: Path) -> bool:
    return any(is_audio(name) for _, names in walk(folder) for name in names)


def _with_audio(path: Path) -> list[Path]:
    return [top for top in sorted(path.glob("[!._]*")) if top.is_dir() and _has_audio(top)]
