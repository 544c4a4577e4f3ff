"""A source's row as the scan finds it: with the stamps of its files, which are not yet hashed."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from speechbuild.api.source import Origin, Recording, Utterance
from speechbuild.cache.digest_cache import Stamp
from speechbuild.drops import DropRecord
from speechbuild.sources.scalars import encode_scalars


class ScannedSidecar(Struct, array_like=True, gc=False):
    name: str
    path: str | None
    #: None if there is no such file.
    stamp: Stamp | None


class ScannedRow(Struct, array_like=True, gc=False):
    """An `Utterance` or a `BadRow`, flat. With no digest and no stamp, its audio is missing."""

    id: str = ""
    #: Its origin.
    file: str = ""
    line: Any = None
    fields: dict[str, Any] = {}
    #: Its `Recording`.
    path: str = ""
    member: str | None = None
    offset: float = 0.0
    duration: float | None = None
    channel: int | None = None
    overrun: float = 0.0
    digest: Any = None
    stamp: Stamp | None = None
    stated_duration: float | None = None
    held_out_in: str | None = None
    #: By the label of the step that wants it.
    sidecars: dict[str, ScannedSidecar] | None = None
    #: Set for a row that cannot be understood, of which only the origin is known besides.
    drop: DropRecord | None = None

    def as_utterance(self) -> Utterance:
        return Utterance(self.id, self.as_recording(), self.fields, Origin(self.file, self.line))

    def as_recording(self) -> Recording:
        span = self.offset, self.duration
        return Recording(self.path, *span, self.member, channel=self.channel, overrun=self.overrun)


def encode_rows(rows: Iterable[ScannedRow]) -> bytes:
    return b"\n".join(map(encode_scalars, rows))


decode_rows = msgspec.json.Decoder(ScannedRow).decode_lines
