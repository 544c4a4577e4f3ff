"""The state of a partition between two steps: its ledger."""

import zlib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from speechbuild.cache import files
from speechbuild.cache.packs import Packs
from speechbuild.cache.records import Blob, Refusal
from speechbuild.digests import canonical_json

HELD_OUT_COPY = "held_out_copy"


class Span(Struct, frozen=True, array_like=True, gc=False):
    """A recording, by content alone."""

    digest: str
    offset: float
    duration: float | None
    channel: int | None


class Row(Struct, frozen=True, array_like=True, gc=False):
    """An utterance. It holds no path and no line number, so moving a corpus changes no row."""

    id: str
    source: str
    split: str
    #: The key of the source's row that it comes from.
    root: str
    span: Span
    scalars: dict[str, Any]
    blobs: dict[str, Blob]
    #: The seconds of audio that it first had, before any trimming.
    decoded: float | None = None
    #: By the label of the step that wants it: a name, and the digest of the file if there is one.
    sidecars: dict[str, tuple[str, str | None]] | None = None
    #: The span of the source's row, once a step has cut it.
    uncut: Span | None = None
    #: The digest of each audio that it has had, in order.
    sounds: tuple[int, ...] = ()

    @property
    def duration(self) -> float:
        return seconds_of(self.blobs["audio"])


def seconds_of(audio: Blob) -> float:
    return audio.shape[0] / (audio.sample_rate or 1)


class Dropped(Struct, frozen=True, array_like=True):
    id: str | None
    source: str
    root: str
    step: str
    refusal: Refusal


class Tally(Struct, frozen=True, array_like=True):
    """How many utterances a step saw, and how many of them the named run computed."""

    seen: int
    computed: int
    run: str
    #: The audio that is left after it. A whole number, so that sums are the same in any order.
    microseconds: int
    #: What the task took in that run.
    seconds: float = 0.0
    #: The ids that reached the step, of those that it names.
    met: list[str] = []


class Ledger(Struct):
    rows: list[Row]
    #: These two cover every step so far.
    dropped: list[Dropped] = []
    tallies: list[Tally] = []

    def save(self, path: Path) -> None:
        packs = sorted({blob.pack for row in self.rows for blob in row.blobs.values()})
        with files.atomic_write(path) as file:
            files.write_section(file, canonical_json(packs))
            files.write_section(file, zlib.compress(canonical_json(self), 1))


def load_ledger(path: Path) -> Ledger:
    with files.open_cached(path) as file:
        files.read_section(file)
        return msgspec.json.decode(zlib.decompress(files.read_section(file)), type=Ledger)


def is_usable(ledger: Path, packs: Packs) -> bool:
    """Whether a ledger is there, with every pack that it points into."""
    needed = files.load_if_sound(ledger, list[str])
    return needed is not None and all(map(packs.exists, needed))
