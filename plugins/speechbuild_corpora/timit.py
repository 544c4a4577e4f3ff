import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from speechbuild import BadRow, Utterance
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.finding import SearchingSource
from speechbuild_corpora.reading.parts import SourceSettings, as_sources, held_out_below
from speechbuild_corpora.reading.transcripts import paired

_SENTENCE = re.compile(r"(s[aix]\d+)\.(.+)", re.IGNORECASE)
_SPEAKER = re.compile(r"[fm][a-z]{3}\d", re.IGNORECASE)
_DIALECT = re.compile(r"dr\d", re.IGNORECASE)
_SAMPLE_NUMBERS = re.compile(r"\d+\s+\d+(\s+|$)")
_SPEAKER_FOLDERS = "[Dd][Rr][0-9]/[FfMm]*/[Ss][AaIiXx][0-9]*.[Tt][Xx][Tt]"


class Timit(SearchingSource):
    """TIMIT: TRAIN/DR1/FCJF0/SA1.WAV with its SA1.TXT, in upper or lower case."""

    name = "timit"

    #: The corpus's folder, or any folder in it. TEST stays out of train unless it is named.
    path: Path

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise TRAIN or TEST, or a folder that has them one or two levels down."""
        for above in ("", "*/", "*/*/"):
            parts = {file.parents[2] for file in path.glob(above + _SPEAKER_FOLDERS)}
            names = {part.name.lower(): {"path": part} for part in parts}
            if parts and len(names) == len(parts):
                return as_sources(names)
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each sentence of each speaker."""
        for folder, names in self._finder.walk(os.path.abspath(self.path)):
            held_out_in = held_out_below(self.path, folder)
            for row in sentences(folder, names, f"{os.path.basename(folder)}_"):
                if isinstance(row, Utterance):
                    row = replace(row, held_out_in=held_out_in)
                yield row


def is_timit_speaker(folder: str, names: list[str]) -> bool:
    """Tell whether a folder's name and files are those of one of TIMIT's speakers."""
    if not _SPEAKER.fullmatch(os.path.basename(folder)):
        return False
    return all(map(_SENTENCE.fullmatch, filter(is_audio, names)))


def sentences(folder: str, names: list[str], id_prefix: str) -> Iterator[Utterance | BadRow]:
    """Yield a row for each sentence in a speaker's folder that has audio, a transcript or both."""
    clips: dict[str, str] = {}
    transcripts: dict[str, str] = {}
    for found in filter(None, map(_SENTENCE.fullmatch, names)):
        if found[2].lower() == "txt":
            transcripts[found[1].upper()] = found[0]
        elif is_audio(found[0]):
            # Some copies have SA1.WAV.wav too, which is the same audio in another format.
            clips.setdefault(found[1].upper(), found[0])
    dialect, speaker = ("", *folder.split("/"))[-2:]
    fields = {"speaker": speaker}
    if _SPEAKER.fullmatch(speaker):
        fields["gender"] = speaker[0].upper()
    if _DIALECT.fullmatch(dialect):
        fields["dialect"] = dialect.upper()
    for key in sorted(clips.keys() | transcripts.keys()):
        stem = (clips.get(key) or transcripts[key]).partition(".")[0]
        clip = clips.get(key, f"{stem}.WAV")
        texts = {"text": f"{folder}/{transcripts[key]}"} if key in transcripts else {}
        yield without_sample_numbers(paired(id_prefix + stem, f"{folder}/{clip}", texts, fields))


def without_sample_numbers(row: Utterance | BadRow) -> Utterance | BadRow:
    """Return a row whose text is the sentence of `FIRST_SAMPLE LAST_SAMPLE sentence`."""
    if isinstance(row, BadRow):
        return row
    numbers = _SAMPLE_NUMBERS.match(row.fields.get("text", ""))
    if not numbers:
        return row
    return replace(row, fields={**row.fields, "text": numbers.string[numbers.end() :]})
