"""What the cache holds for one step and one utterance. None of it names an id or a path."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from speechbuild.drops import DropRecord


class Blob(Struct, frozen=True, array_like=True, gc=False):
    """Where a FLAC or .npy file lies in a pack, and enough to lay shards out without reading it."""

    pack: str
    offset: int
    size: int
    digest: str
    dtype: str
    shape: tuple[int, ...]
    #: Set for audio.
    sample_rate: int | None


class Output(Struct, frozen=True, omit_defaults=True):
    """The fields written for one utterance."""

    suffix: str = ""
    scalars: dict[str, Any] = {}
    blobs: dict[str, Blob] = {}
    #: A new offset and duration within the same recording.
    cut: tuple[float, float | None] | None = None
    #: The `start` and the `speed` of its audio, if the step gave either.
    timing: tuple[float, float] | None = None
    #: Those of `scalars` that hold times.
    timed: tuple[str, ...] = ()


class Result(Struct, frozen=True, omit_defaults=True):
    """What a step made of one utterance: an output for each piece, or a drop."""

    outputs: list[Output] = []
    drop: DropRecord | None = None
    #: The pieces that the step left out, by their suffixes.
    left_out: dict[str, DropRecord] = {}
    #: The offset and the duration of those that are cuts of the recording.
    left_out_cuts: dict[str, tuple[float, float | None]] = {}

    def blobs(self) -> Iterator[Blob]:
        """Yield the blobs of every output."""
        return (blob for output in self.outputs for blob in output.blobs.values())
