"""Sources list utterances."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

from pydantic import PrivateAttr

from speechbuild.api.plugin import Plugin
from speechbuild.api.url import open_binary


class Origin(NamedTuple):
    """The file, and the line in it, that an utterance comes from."""

    file: str | PathLike[str]
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Recording:
    """Encoded audio, or a span of it, that has not been decoded yet."""

    #: A path or a URL.
    path: str | PathLike[str]
    #: Seconds from the start of the audio.
    offset: float = 0.0
    #: Seconds, or None for all that follows the offset.
    duration: float | None = None
    #: Names the audio within `path`, such as a tar member. `Source.open` interprets it.
    member: str | None = None
    #: Identifies the content in cache keys. If it is None, the core hashes the bytes.
    digest: str | None = None
    _opener: Callable[[], AbstractContextManager[IO[bytes]]] | None = field(
        default=None, repr=False, compare=False
    )
    #: The channel to decode, counted from 0. None leaves the choice to the step.
    channel: int | None = field(default=None, kw_only=True)
    #: Seconds by which the corpus's format lets a span end after the audio. It is cut there.
    overrun: float = field(default=0.0, kw_only=True)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        """Open the bytes of the whole recording, for use in a `with` block."""
        if self._opener:
            return self._opener()
        return open_binary(self.path)

    def cut(self, start: float, duration: float | None) -> "Recording":
        """Return the span that begins `start` seconds into this one, and ends within it."""
        if start < 0:
            raise ValueError(f"a cut should start at 0 or later, not at {start}")
        if self.duration is not None:
            left = max(0.0, self.duration - start)
            duration = left if duration is None else min(duration, left)
        return replace(self, offset=self.offset + start, duration=duration)


@dataclass(frozen=True, slots=True)
class Utterance:
    """One row of a corpus. `fields` holds `text`, `speaker` and any other JSON values."""

    id: str
    recording: Recording
    fields: Mapping[str, Any]
    origin: Origin
    #: The seconds that the corpus gives a whole recording. Another length is flagged.
    stated_duration: float | None = None
    #: The publisher's list that holds this row out, such as `test.tsv`. It then stays out of train.
    held_out_in: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True, slots=True)
class BadRow:
    """A row that cannot be used. It goes to dropped.jsonl, and the build goes on."""

    origin: Origin
    detail: str
    id: str | None = None
    #: A setting of the source that would let the row be read if it were true.
    needs_setting: str | None = field(default=None, kw_only=True)
    #: Any other reason is for a sound row that the corpus excludes, and `max_faulty` ignores it.
    reason: str = field(default="bad_row", kw_only=True)


class Source(Plugin):
    """Lists the utterances of a corpus, without decoding any audio."""

    #: Of the sources that recognise a path, `speechbuild init` takes the lowest.
    recognition_order: ClassVar[int] = 0

    _own_files: Callable[[str | PathLike[str]], bool] | None = PrivateAttr(None)

    @classmethod
    def recognise(cls, path: Path) -> Sequence[Mapping[str, Any]]:
        """Return the settings of a source for each part of the corpus at `path`.

        `speechbuild init` calls this. Return nothing if the path is not in this source's layout.
        """
        return ()

    def utterances(self) -> Iterator[Utterance | BadRow]:
        """Yield one item for every row. Raise RecipeError if the corpus cannot be read at all."""
        raise NotImplementedError

    def open(self, recording: Recording) -> AbstractContextManager[IO[bytes]]:
        """Open a seekable stream of a recording's bytes. Override this if recordings have members.

        Raise Drop if the bytes cannot be had. The next build asks again.
        """
        return open_binary(recording.path)

    def is_own_file(self, path: str | PathLike[str]) -> bool:
        """Tell whether a path is in the recipe's output, cache or exports.

        A source that searches for its files must skip such paths.
        """
        return self._own_files is not None and self._own_files(path)


def set_own_files(source: Source, holds: Callable[[str | PathLike[str]], bool]) -> None:
    """Give a source the test that its `is_own_file` applies."""
    source._own_files = holds
