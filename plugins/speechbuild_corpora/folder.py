import os
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Literal

from pydantic import PrivateAttr

from speechbuild import BadRow, Origin, Url, Utterance
from speechbuild_corpora.reading.files import Root, composed, is_audio, relative, root_of
from speechbuild_corpora.reading.finding import has_audio
from speechbuild_corpora.reading.lists import lists_of_audio
from speechbuild_corpora.reading.parts import (
    PartedSource,
    SourceSettings,
    as_sources,
    names_a_split,
)
from speechbuild_corpora.reading.remote import Mapper, mapping_for
from speechbuild_corpora.reading.transcripts import paired
from speechbuild_corpora.timit import is_timit_speaker, sentences, without_sample_numbers

# A .txt is what people wrote. A .lab beside it is the aligner's copy.
_TRANSCRIPTS = (".lab", ".txt")
# Corpora with these alignments have transcripts in TIMIT's form, whatever their files are called.
_TIMIT_LABELS = (".phn", ".wrd")
_NOT_TRANSCRIPTS = ("readme", "license", "licence", "copying", "notes")


class Folder(PartedSource):
    """Every audio file under a folder, with the .txt or .lab of the same name if there is one."""

    name = "folder"
    recognition_order = 9

    #: The folder, which is searched at any depth.
    path: Url | Path
    #: What the name of each folder directly under `path` is.
    subfolders: Literal["speaker", "label"] | None = None

    _has_text: bool = PrivateAttr(False)

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise any folder with audio. Subfolders named for splits each get a source."""
        if not path.is_dir():
            return []
        tops = _with_audio(path)
        if len(tops) > 1 and all(names_a_split(top.name) for top in tops):
            return as_sources({top.name: cls._guess(top) for top in tops})
        return [cls._guess(path)] if tops or has_audio(path) else []

    @classmethod
    def _guess(cls, path: Path) -> SourceSettings:
        if len(_with_audio(path)) < 2:
            return {"path": path}
        rows = islice(cls(path=path).utterances(), 200)
        has_text = any(isinstance(row, Utterance) and "text" in row.fields for row in rows)
        return {"path": path, "subfolders": "speaker" if has_text else "label"}

    @property
    def notes(self) -> list[str]:
        """The usual warnings, and one for each list of this audio, if no clip has a transcript."""
        if self._has_text or isinstance(self.path, Url):
            return super().notes
        unread = [
            f"{file.name} lists this audio, and a `folder` source reads no list. To use what it "
            "says, take the source that `speechbuild init` writes for it."
            for file in lists_of_audio(self.path)
        ]
        return [*super().notes, *unread]

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each audio file, and a BadRow for each transcript that has no audio."""
        root = root_of(self.path)
        with mapping_for(root) as mapped:
            yield from self._list(root, mapped)

    def _list(self, root: Root, mapped: Mapper) -> Iterator[Utterance | BadRow]:
        for number, (folder, names) in enumerate(self._finder.walk(root)):
            prefix = f"{relative(folder, root)}/" if number else ""
            top = prefix.partition("/")[0]
            fields = {str(self.subfolders): top} if self.subfolders and top else {}
            if names_a_split(top) and any(map(is_audio, names)):
                self._parts.add(top)
            if is_timit_speaker(folder, names):
                yield from sentences(folder, names, prefix)
                continue
            transcripts = {
                composed(name[:-4]): f"{folder}/{name}"
                for extension in _TRANSCRIPTS
                for name in names
                if name.lower().endswith(extension)
            }
            stems = {name: composed(os.path.splitext(name)[0]) for name in filter(is_audio, names)}
            ids = [prefix + stem for stem in stems.values()]
            # Some tools add .txt to the whole name, as in a.wav.txt.
            for name, stem in stems.items():
                if composed(name) in transcripts:
                    transcripts.setdefault(stem, transcripts.pop(composed(name)))
            found = map(transcripts.get, stems.values())
            texts = [{"text": file} if file else {} for file in found]
            self._has_text |= any(texts)
            audio = [f"{folder}/{name}" for name in stems]
            rows = mapped(partial(paired, fields=fields), ids, audio, texts)
            if any(name.lower().endswith(_TIMIT_LABELS) for name in names):
                rows = map(without_sample_numbers, rows)
            yield from rows
            orphans = transcripts.keys() - stems.values()
            # Where no clip has a transcript, text files are something else.
            if len(orphans) == len(transcripts):
                continue
            for stem in sorted(orphans):
                if not stem.lower().startswith(_NOT_TRANSCRIPTS):
                    cause = "no audio file has the name of this transcript"
                    yield BadRow(Origin(transcripts[stem]), cause, composed(prefix + stem))


def _with_audio(path: Path) -> list[Path]:
    return [top for top in sorted(path.glob("[!._]*")) if top.is_dir() and has_audio(top)]
