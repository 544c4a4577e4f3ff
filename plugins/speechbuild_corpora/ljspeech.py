import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from speechbuild import BadRow, Origin, RecipeError, Recording, Source, Url, Utterance
from speechbuild_corpora.guessing import values
from speechbuild_corpora.reading.columns import ALIASES, tidied
from speechbuild_corpora.reading.files import AUDIO_EXTENSIONS, composed, locate, root_of
from speechbuild_corpora.reading.lines import file_error
from speechbuild_corpora.reading.own_exports import with_own_splits
from speechbuild_corpora.reading.parts import SourceSettings, as_sources
from speechbuild_corpora.reading.remote import CachedUrl, FileChecker
from speechbuild_corpora.reading.sheet import Sheet

_COLUMNS = ("id", "raw_text", "text")
_ROWS_EXAMINED = 20
_TRAINING_LISTS = ("metadata", "train")


class LJSpeech(Source):
    """The LJ Speech layout: `id|text|normalised text` in metadata.csv, and wavs/ID.wav."""

    name = "ljspeech"

    #: The corpus's folder, or its metadata file.
    path: Url | Path

    @classmethod
    def recognise(cls, path: Path) -> list[SourceSettings]:
        """Recognise a metadata file, and in a folder the lists of held-out clips beside it."""
        if not (path.suffix == ".csv" or (path / "metadata.csv").is_file()):
            return []
        if not cls._is_metadata(path):
            return []
        parts: dict[str, SourceSettings] = {"train": {"path": path}}
        others = (file for file in sorted(path.glob("*.csv")) if file.stem not in _TRAINING_LISTS)
        parts |= {file.stem: {"path": file} for file in others}
        sources = with_own_splits(path, as_sources(parts))
        held_out = [each for each in sources if "split" in each and cls._is_metadata(each["path"])]
        if not held_out:
            return [{"path": path}]
        return [{"path": path, "name": "train"}, *held_out]

    @classmethod
    def _is_metadata(cls, path: Path) -> bool:
        """Tell whether the first rows of a file, or of a folder's, name audio that is in wavs/."""
        # With a header or with other columns, it is a `table`.
        with suppress(RecipeError):
            source = cls(path=path)
            sheet = _open(source._metadata())
            if sheet.header or len(sheet.sample) > len(_COLUMNS):
                return False
            if len(sheet.sample) == len(_COLUMNS) and _are_other_texts(*sheet.sample[1:]):
                return False
            rows = islice(source.utterances(), _ROWS_EXAMINED)
            clips = [Path(row.recording.path) for row in rows if isinstance(row, Utterance)]
            missing = [clip for clip in clips if not os.path.isfile(clip)]
            # A `table` finds clips in other formats too.
            others = (clip.with_suffix(each) for clip in missing for each in AUDIO_EXTENSIONS)
            return missing != clips and not any(map(os.path.isfile, others))
        return False

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield each row. Raise RecipeError if a column holds something other than text."""
        metadata = self._metadata()
        root, is_file = root_of(metadata.parent), FileChecker().is_file
        sheet = _open(metadata)
        has_normalised = len(sheet.sample) > 2
        for item in sheet.rows():
            if isinstance(item, BadRow):
                yield item
                continue
            origin, row = item
            name = row.pop("id")
            raw, normalised = row["raw_text"], row.get("text")
            if normalised and not (has_normalised or values.is_alike(raw, normalised)):
                yield BadRow(origin, "it has more cells than the first rows. Is a | in its text?")
                continue
            row["text"] = normalised or raw
            audio = locate(root, f"wavs/{name}.wav")
            if name and (row["text"] or is_file(audio)):
                yield Utterance(composed(name), Recording(audio), tidied(row), origin)
            else:
                cause = (
                    f"expected id|text or id|text|normalised text, not {name or row['text']!r:.60}"
                )
                yield BadRow(origin, cause)

    def _metadata(self) -> Path | Url:
        metadata = self.path if self.path.is_file() else self.path / "metadata.csv"
        return CachedUrl.parse(metadata) or metadata


def _open(metadata: Path | Url) -> Sheet:
    # Not CSV, despite the name: in the published file, many quote marks are never closed.
    sheet = Sheet(metadata, "id", ALIASES, _COLUMNS)
    raw, normalised = [*sheet.sample[1:3], (), ()][:2]
    if any(raw) and any(normalised) and not values.are_alike(raw, normalised):
        if _are_names(raw, beside=normalised) or _are_names(normalised, beside=raw):
            raise file_error(
                Origin(metadata, 1),
                "expected id|text|normalised text, and one column seems to be a speaker. Use a "
                "`table` source, whose columns `speechbuild init` works out.",
            )
        if values.continues(raw, normalised):
            sheet.names.remove("text")
    elif not any(normalised) and any("|" in cell for cell in raw):
        sheet.names.remove("text")
    return sheet


def _are_other_texts(raw: values.Column, last: values.Column) -> bool:
    """Tell whether the last column is no normalised text, and may be a translation."""
    # Once its numbers are spelt out, a text may have little of its letters left.
    pairs = [pair for pair in zip(raw, last, strict=True) if not any(map(str.isdigit, pair[0]))]
    if not pairs or not values.are_sentences(last) or values.continues(raw, last):
        return False
    return not values.are_alike(*zip(*pairs, strict=True))


def _are_names(column: values.Column, beside: values.Column) -> bool:
    if values.repeats(column) and not values.repeats(beside):
        return True
    if values.are_sentences(column) or values.are_all_different(column):
        return False
    is_short = 2 * len("".join(column)) < len("".join(beside))
    return values.are_sentences(beside) and (is_short or all(map(str.isidentifier, column)))
