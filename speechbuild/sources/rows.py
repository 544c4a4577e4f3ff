"""An utterance between two steps."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct, ValidationError, convert
from msgspec.structs import replace

from speechbuild.cache.records import Blob
from speechbuild.decisions.rulings import Ruling
from speechbuild.drops import DropRecord

#: The value of a timed field: each label with its start and its end.
Times = list[tuple[Any, float, float]]
# A source's times are rounded.
_SLACK_SECONDS = 0.1


class Span(Struct, frozen=True, array_like=True, gc=False):
    """A stretch of a recording. The recording is named by its digest, not by its path."""

    digest: str
    offset: float
    duration: float | None
    channel: int | None
    overrun: float = 0.0

    def as_key(self) -> tuple[Any, ...]:
        """Return what stands for the span in cache keys. An overrun counts where there is one."""
        key = self.digest, self.offset, self.duration, self.channel
        return (*key, self.overrun) if self.overrun else key


class Row(Struct, frozen=True, array_like=True, gc=False):
    """An utterance. It holds no path and no line number, so moving a corpus changes no row."""

    id: str
    source: str
    split: str
    #: The key of the source's row that it comes from.
    root_key: str
    span: Span
    scalars: dict[str, Any]
    blobs: dict[str, Blob]
    #: The seconds of audio that it first had, before any trimming.
    decoded_seconds: float | None = None
    #: By the label of the step that wants it: a name, and the digest of the file if there is one.
    sidecars: dict[str, tuple[str, str | None]] | None = None
    #: The span of the source's row, once a step has cut it.
    uncut: Span | None = None
    #: The digest of each audio that it has had, in order.
    audio_digests: tuple[int, ...] = ()
    #: The publisher's list that holds it out.
    held_out_in: str | None = None
    #: Those of `scalars` whose times must follow the audio.
    timed: tuple[str, ...] = ()
    #: Set if a decision of a review is about it.
    ruling: Ruling | None = None

    @property
    def duration(self) -> float:
        return seconds_of(self.blobs["audio"])


def seconds_of(audio: Blob) -> float:
    return audio.shape[0] / (audio.sample_rate or 1)


def timed_columns(columns: dict[str, Any], span: Span) -> tuple[str, ...]:
    """Return `words` if a source's row has that column as a step writes it, and else nothing.

    Times that run past the row's span must count from the file's start, and are left alone.
    """
    if not columns.get("words"):
        return ()
    try:
        last = max(end for _, _, end in convert(columns["words"], Times))
    except ValidationError:
        return ()
    if span.duration is not None and last > span.duration + _SLACK_SECONDS:
        return ()
    return ("words",)


def scores_of(row: Row, names: Iterable[str]) -> dict[str, float]:
    """Return those of these scores that a decoded row has a number for."""
    if "audio" not in row.blobs:
        return {}
    return {
        name: row.scalars[name] for name in names if type(row.scalars.get(name)) in (int, float)
    }


def drop_row(row: Row, step: str, drop: DropRecord, score_names: Iterable[str] = ()) -> DropRecord:
    """Return a drop, filled in with the row that it is of and the step that made it."""
    scores = scores_of(row, score_names)
    if scores:
        drop = replace(drop, scores=scores, duration=row.duration)
    return replace(drop, step=step, id=row.id, source=row.source, root_key=row.root_key)
