import os
from collections.abc import Iterator
from pathlib import Path

from speechbuild import BadRow, Recording, Utterance
from speechbuild_corpora.reading.columns import tidied
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.keyed_lines import read_keyed_lines
from speechbuild_corpora.reading.parts import PartedSource, SourceSettings, as_sources
from speechbuild_corpora.reading.transcripts import paired

_LISTS = (".trans.txt", ".trans.tsv")
_OWN_TRANSCRIPTS = {"text": ".normalized.txt", "raw_text": ".original.txt"}


class LibriSpeech(PartedSource):
    """LibriSpeech and LibriTTS: SUBSET/SPEAKER/CHAPTER/, with clips and their texts."""

    name = "librispeech"

    #: A subset, or any folder above or below one.
    path: Path

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise one subset, or a folder of subsets."""
        if not path.is_dir():
            return []
        if _is_subset(path):
            return [{"path": path}]
        subsets = filter(_is_subset, path.glob("[!.]*/"))
        return as_sources({subset.name: {"path": subset} for subset in subsets})

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each line of a chapter's lists, and then each clip that no list names."""
        for folder, names in self._finder.walk(os.path.abspath(self.path)):
            clips = {os.path.splitext(name)[0]: name for name in filter(is_audio, names)}
            lists = [name for name in names if name.endswith(_LISTS)]
            if not (clips or lists):
                continue
            subset, speaker, chapter = ("", "", *folder.split("/"))[-3:]
            self._parts.add(subset)
            fields = {"speaker": speaker, "chapter": chapter, "subset": subset}
            unlisted = dict(clips)
            for name in lists:
                for row in _listed(folder, name, clips, fields):
                    unlisted.pop(row.id or "", None)
                    yield row
            for stem, name in unlisted.items():
                own = {field: stem + ending for field, ending in _OWN_TRANSCRIPTS.items()}
                texts = {field: f"{folder}/{file}" for field, file in own.items() if file in names}
                yield paired(stem, f"{folder}/{name}", texts, fields)


def _listed(
    folder: str, name: str, clips: dict[str, str], fields: dict[str, str]
) -> Iterator[Utterance | BadRow]:
    is_libritts = name.endswith(".tsv")
    # All the lines of a short chapter may be speech in quote marks, but none has them doubled.
    for item in read_keyed_lines(f"{folder}/{name}", sign='""'):
        if isinstance(item, BadRow):
            yield item
            continue
        origin, line = item
        cells = line.split("\t") if is_libritts else line.split(None, 1)
        stem, *texts = map(str.strip, cells)
        if not is_libritts:
            own = {"text": "".join(texts)}
        elif len(texts) >= 2 and not any(texts[2:]):
            own = {"text": texts[1], "raw_text": texts[0]}
        else:
            cause = "expected an id, the original text and the normalised text, between tabs"
            yield BadRow(origin, cause, stem if stem in clips else None)
            continue
        clip = clips.get(stem, f"{stem}.wav" if is_libritts else f"{stem}.flac")
        yield Utterance(stem, Recording(f"{folder}/{clip}"), tidied(fields | own), origin)


def _is_subset(folder: Path) -> bool:
    patterns = (f"[0-9]*/[0-9]*/*{ending}" for ending in (*_LISTS, ".normalized.txt"))
    return any(any(folder.glob(pattern)) for pattern in patterns)
