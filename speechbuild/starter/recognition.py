"""Asks each source whether a path is its layout, and takes the first that can read it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median

from speechbuild.api.source import BadRow, Source
from speechbuild.api.text_files import noting_opened_files
from speechbuild.errors import RecipeError
from speechbuild.registry import Registry
from speechbuild.starter.sampling import MAX_FAULTY, MAX_SECONDS, Measured, Part, read_part

# An archive often unpacks into a folder that has nothing but the corpus.
_WRAPPERS = 3
# From this `recognition_order` on, a source takes any folder with audio.
_LAST_RESORT = 9


@dataclass
class Corpus:
    """What `speechbuild init` found at a path."""

    kind: str
    parts: list[Part]
    #: The absolute paths of the text files that the parts read.
    files_read: set[str]

    @property
    def columns(self) -> set[str]:
        """The fields that every part gives."""
        return set.intersection(*(part.columns for part in self.parts))

    @property
    def faults(self) -> list[BadRow]:
        return [fault for part in self.parts for fault in part.faults]

    @property
    def speakers(self) -> int:
        return len({row.fields.get("speaker") for part in self.parts for row in part.utterances})

    @property
    def median_seconds(self) -> float:
        return median(self.parts[0].seconds or [0])

    @property
    def has_own_splits(self) -> bool:
        """Whether the publisher has held some parts out."""
        return any("split" in part.settings for part in self.parts)

    @property
    def long_rows(self) -> list[Measured]:
        """The sampled rows that are too long for a clip, in the parts that have many such."""
        return [row for part in self.parts if part.is_long for row in part.over(MAX_SECONDS)]

    @property
    def is_mostly_long(self) -> bool:
        """Whether most rows are too long for a clip, by a sample that is spread over them."""
        seconds = [each for part in self.parts for each in part.seconds]
        return 2 * sum(each > MAX_SECONDS for each in seconds) >= max(1, len(seconds))

    @property
    def needs_cutting(self) -> bool:
        """Whether its rows are recordings, or speakers' turns without a text, and not yet clips."""
        has_turns = self.kind == "subtitles" and self.columns and "text" not in self.columns
        return bool(self.long_rows or has_turns)

    @property
    def has_captions(self) -> bool:
        """Whether its times are those at which a text is shown, and not at which it is said."""
        files = (str(row.origin.file) for part in self.parts for row in part.utterances)
        return any(file.lower().endswith((".srt", ".vtt")) for file in files)

    @property
    def max_faulty(self) -> float | None:
        """The `max_faulty` that a build needs, if the default is too low."""
        if any(fault.needs_setting for fault in self.faults):
            return None
        share = max(len(part.faults) / part.rows for part in self.parts)
        return math.ceil(100 * share) / 100 if share > MAX_FAULTY else None


class UnknownLayoutError(RecipeError):
    """No source takes a path for its own."""


def recognise(path: Path) -> Corpus:
    """Return the corpus at a path, as the first source that can read it sees it."""
    if not path.exists():
        raise RecipeError(f"{path} does not exist")
    classes = Registry().all(Source)
    refusal = None
    for order in sorted({cls.recognition_order for cls in classes}):
        # To take the bare audio would lose what a faulty list says about it.
        if refusal and order >= _LAST_RESORT:
            break
        for place in _unwrapped(path):
            for cls in (each for each in classes if each.recognition_order == order):
                try:
                    corpus = _read(cls, place)
                except RecipeError as error:
                    # Another source may yet be able to read it.
                    refusal = f"as a {cls.name} source: {error}"
                    continue
                if corpus:
                    return corpus
    if refusal:
        raise RecipeError(f"{path} cannot be read {refusal}")
    raise UnknownLayoutError(
        f"{path} is in no layout that a source knows: {', '.join(cls.name for cls in classes)}. "
        "For a table with unusual columns, write a `table` source and set its `columns`."
    )


def _unwrapped(path: Path) -> Iterator[Path]:
    """Yield the path, and then each folder that is the only one in the last."""
    for _ in range(1 + _WRAPPERS):
        yield path
        inner = list(islice(path.glob("[!._]*/"), 2))
        if len(inner) != 1:
            return
        (path,) = inner


def _read(cls: type[Source], path: Path) -> Corpus | None:
    """Return the corpus if it has this source's layout. Raise RecipeError if it cannot build."""
    sources = cls.recognise(path)
    if not sources:
        return None
    with noting_opened_files() as files_read:
        parts = [read_part(cls, settings) for settings in sources]
    for part in parts:
        cause = part.why_unusable()
        if cause:
            raise RecipeError(cause)
    return Corpus(cls.name, parts, files_read)
