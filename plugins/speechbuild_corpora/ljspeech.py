import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from speechbuild import BadRow, Recording, Source, Utterance
from speechbuild_corpora.reading.columns import tidied
from speechbuild_corpora.reading.files import composed, locate
from speechbuild_corpora.reading.lines import read_lines
from speechbuild_corpora.reading.parts import Settings


class LJSpeech(Source):
    """The LJ Speech layout: `id|text|normalised text` in metadata.csv, and wavs/ID.wav."""

    name = "ljspeech"

    #: The corpus's folder, or its metadata file.
    path: Path

    @classmethod
    def recognise(cls, path: Path) -> list[Settings]:
        if not (path.suffix == ".csv" or (path / "metadata.csv").is_file()):
            return []
        rows = (
            row for row in islice(cls(path=path).utterances(), 20) if isinstance(row, Utterance)
        )
        return [{"path": path}] if any(os.path.isfile(row.recording.path) for row in rows) else []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        metadata = self.path if self.path.is_file() else self.path / "metadata.csv"
        for item in read_lines(metadata):
            if isinstance(item, BadRow):
                yield item
                continue
            origin, line = item
            # Spreadsheets add empty cells and empty rows.
            if not line.strip("| \t"):
                continue
            # Not CSV, despite the name: quote marks are text, and many are never closed.
            name, *texts = (cell.strip() for cell in line.split("|"))
            if not name or not texts or any(texts[2:]):
                detail = f"expected id|text or id|text|normalised text, not {line!r:.60}"
                yield BadRow(origin, detail, name if texts else None)
                continue
            fields = {"raw_text": texts[0], "text": "".join(texts[1:]) or texts[0]}
            recording = Recording(locate(str(metadata.parent), f"wavs/{name}.wav"))
            yield Utterance(composed(name), recording, tidied(fields), origin)
