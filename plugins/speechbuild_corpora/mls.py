import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from speechbuild import BadRow, RecipeError, Utterance
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.finding import SearchingSource
from speechbuild_corpora.reading.lines import read_lines
from speechbuild_corpora.reading.parts import SourceSettings, as_sources, held_out_below
from speechbuild_corpora.reading.transcripts import listed

_LIST = "transcripts.txt"
_LINE = re.compile(r"\s*(\d+_\d+_\d+)(?:\s+(.*))?", re.DOTALL)
_GENDER = re.compile(r"\W*(\d+)\W+([FM])\b")
_LANGUAGES = {
    "dutch": "nl",
    "english": "en",
    "french": "fr",
    "german": "de",
    "italian": "it",
    "polish": "pl",
    "portuguese": "pt",
    "spanish": "es",
}


class Mls(SearchingSource):
    """Multilingual LibriSpeech, in FLAC or Opus: mls_german/train/transcripts.txt and audio/."""

    name = "mls"

    #: A split's folder, or one above it. `dev` and `test` stay out of train unless they are named.
    path: Path

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a split, a language or a folder of languages, with a source for each split."""
        splits = _splits(path.parent if path.name == _LIST else path)
        if len({split.parent for split in splits}) == 1:
            return as_sources({split.name: {"path": split} for split in splits})
        return as_sources({f"{each.parent.name}-{each.name}": {"path": each} for each in splits})

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each line of each split's list, and then each clip that the list lacks."""
        splits = _splits(Path(os.path.abspath(self.path)))
        if not splits:
            raise RecipeError(f"{self.path} has no {_LIST} beside audio/SPEAKER/BOOK/")
        for split in splits:
            held_out_in = held_out_below(self.path, split)
            for row in self._rows(split):
                if isinstance(row, Utterance):
                    row = replace(row, held_out_in=held_out_in)
                yield row

    def _rows(self, split: Path) -> Iterator[Utterance | BadRow]:
        clips = {
            os.path.splitext(name)[0]: f"{folder}/{name}"
            for folder, names in self._finder.walk(split / "audio")
            for name in filter(is_audio, names)
        }
        extension = os.path.splitext(next(iter(clips.values()), "a.flac"))[1]
        genders = _genders(split.parent / "metainfo.txt")
        words = split.parent.name.lower().split("_")
        lang = next((_LANGUAGES[word] for word in words if word in _LANGUAGES), None)

        def expected(name: str) -> str:
            speaker, book, _ = name.split("_")
            return f"{split}/audio/{speaker}/{book}/{name}{extension}"

        def fields_of(name: str) -> dict[str, str]:
            speaker, book = (*name.split("_"), "")[:2]
            fields = {"speaker": speaker, "book": book, "gender": genders.get(speaker)}
            return {field: value for field, value in (fields | {"lang": lang}).items() if value}

        return listed(split / _LIST, _parse, clips, expected, fields_of)


def _splits(path: Path) -> list[Path]:
    """Return the folders of splits. Of a language that is there in both formats, FLAC is taken."""
    for above in ("", "[!.]*/", "[!.]*/[!.]*/"):
        folders = sorted(file.parent for file in path.glob(above + _LIST))
        splits = [each for each in folders if any(each.glob("audio/[0-9]*/[0-9]*/*_*_*"))]
        if splits:
            in_opus = {Path(f"{each.parent}_opus", each.name) for each in splits}
            return [each for each in splits if each not in in_opus]
    return []


def _parse(line: str) -> tuple[str, str]:
    found = _LINE.fullmatch(line)
    if not found:
        raise ValueError(f"expected SPEAKER_BOOK_NUMBER, a tab and the text, not {line!r:.60}")
    return found[1], (found[2] or "").strip()


def _genders(metainfo: Path) -> dict[str, str]:
    """Return each speaker's gender, from the lines of `SPEAKER | GENDER | PARTITION | ...`."""
    if not metainfo.exists():
        return {}
    lines = (item[1] for item in read_lines(metainfo) if not isinstance(item, BadRow))
    return {found[1]: found[2] for found in map(_GENDER.match, lines) if found}
