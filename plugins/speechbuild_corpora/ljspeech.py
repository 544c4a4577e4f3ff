import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from speechbuild import BadRow, Recording, Source, Utterance
from speechbuild_corpora.reading.columns import tidied
from speechbuild_corpora.reading.files import composed, locate
from speechbuild_corpora.reading.parts import Settings
from speechbuild_corpora.reading.sheet import Sheet

_COLUMNS = ("id", "raw_text", "text")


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
        # Not CSV, despite the name: quote marks are text, and many are never closed.
        for item in Sheet(metadata, "id", {}, _COLUMNS, published_with="|").rows():
            if isinstance(item, BadRow):
                yield item
                continue
            origin, row = item
            name = row.pop("id")
            row["text"] = row["text"] or row["raw_text"]
            audio = locate(str(metadata.parent), f"wavs/{name}.wav")
            if name and (row["text"] or os.path.exists(audio)):
                yield Utterance(composed(name), Recording(audio), tidied(row), origin)
            else:
                cause = (
                    f"expected id|text or id|text|normalised text, not {name or row['text']!r:.60}"
                )
                yield BadRow(origin, cause)
