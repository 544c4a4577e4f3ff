import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from speechbuild import BadRow, Recording, Source, Url, Utterance
from speechbuild_corpora.reading.columns import are_names, tidied
from speechbuild_corpora.reading.files import composed, locate, root_of
from speechbuild_corpora.reading.lines import file_error
from speechbuild_corpora.reading.parts import SourceSettings
from speechbuild_corpora.reading.remote import CachedUrl, FileChecker
from speechbuild_corpora.reading.sheet import Sheet

_COLUMNS = ("id", "raw_text", "text")
_ROWS_EXAMINED = 20


class LJSpeech(Source):
    """The LJ Speech layout: `id|text|normalised text` in metadata.csv, and wavs/ID.wav."""

    name = "ljspeech"

    #: The corpus's folder, or its metadata file.
    path: Url | Path

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a metadata file whose first rows name audio that is in wavs/."""
        if not (path.suffix == ".csv" or (path / "metadata.csv").is_file()):
            return []
        rows = islice(cls(path=path).utterances(), _ROWS_EXAMINED)
        found = (row for row in rows if isinstance(row, Utterance))
        if any(os.path.isfile(row.recording.path) for row in found):
            return [{"path": path}]
        return []

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row. Raise RecipeError if a column seems to hold speakers."""
        metadata = self.path if self.path.is_file() else self.path / "metadata.csv"
        metadata = CachedUrl.parse(metadata) or metadata
        root, is_file = root_of(metadata.parent), FileChecker().is_file
        # Not CSV, despite the name: quote marks are text, and many are never closed.
        sheet = Sheet(metadata, "id", {}, _COLUMNS, published_with="|")
        head = [
            item for item in islice(sheet.rows(), _ROWS_EXAMINED) if not isinstance(item, BadRow)
        ]
        both = [row for _, row in head if row["text"]]
        has_header = any("speaker" in map(str.lower, row.values()) for _, row in head[:1])
        if has_header or are_names(
            [row["text"] for row in both], beside=[row["raw_text"] for row in both]
        ):
            raise file_error(
                head[0][0],
                "expected id|text|normalised text, and one column seems to be a speaker. Use a "
                "`table` source, with `columns: [audio, text, speaker]` and `audio_root`.",
            )
        for item in sheet.rows():
            if isinstance(item, BadRow):
                yield item
                continue
            origin, row = item
            name = row.pop("id")
            row["text"] = row["text"] or row["raw_text"]
            audio = locate(root, f"wavs/{name}.wav")
            if name and (row["text"] or is_file(audio)):
                yield Utterance(composed(name), Recording(audio), tidied(row), origin)
            else:
                cause = (
                    f"expected id|text or id|text|normalised text, not {name or row['text']!r:.60}"
                )
                yield BadRow(origin, cause)
