"""One pass over the sources, which is all that a build with nothing to do has to make.

Rows are only encoded here, with the stamps of their files. The bytes are far smaller than the
objects, and their digest tells whether anything was touched.
"""

import math
import operator
import os
import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import msgspec
from msgspec import Struct

from speechbuild.api.source import BadRow, Origin, Recording, Utterance
from speechbuild.api.step import Step
from speechbuild.cache.known_files import Stamp
from speechbuild.digests import digest_blocks, digest_of
from speechbuild.engine.scalars import column_name, encode_scalars, printable
from speechbuild.engine.stamps import Stamper
from speechbuild.errors import BuildError, RecipeError, describe
from speechbuild.recipe.model import SourceEntry, StepEntry
from speechbuild.redaction import redact_id, redact_urls

_ROWS_PER_BATCH = 1024
# A batch that takes longer is on a network's file system, where threads help and do not hinder.
_SLOW_SECONDS = 0.2


class FoundSidecar(Struct, array_like=True, gc=False):
    name: str
    path: str | None
    #: None if there is no such file.
    stamp: Stamp | None


class Found(Struct, array_like=True, gc=False, tag=0):
    """An utterance. With neither a digest nor a stamp, its file is missing."""

    id: str
    file: str
    line: Any
    fields: dict[str, Any]
    path: str
    member: str | None
    offset: float
    duration: float | None
    digest: Any
    stamp: Stamp | None
    channel: int | None
    stated_duration: float | None
    #: By the label of the step that wants it.
    sidecars: dict[str, FoundSidecar] | None = None
    held_out_in: str | None = None

    @classmethod
    def of_file(
        cls,
        path: str,
        member: str | None,
        stamp: Stamp | None,
        sidecars: dict[str, FoundSidecar] | None = None,
    ) -> "Found":
        return cls("", "", None, {}, path, member, 0.0, None, None, stamp, None, None, sidecars)

    @property
    def utterance(self) -> Utterance:
        return Utterance(self.id, self.recording, self.fields, Origin(self.file, self.line))

    @property
    def recording(self) -> Recording:
        return Recording(self.path, self.offset, self.duration, self.member, channel=self.channel)


class Unusable(Struct, array_like=True, gc=False, tag=1):
    id: str | None
    file: str
    line: Any
    detail: str


_decode_batch = msgspec.json.Decoder(Found | Unusable).decode_lines


class Survey:
    """What one source holds now."""

    def __init__(self, source: SourceEntry, limit: int | None) -> None:
        self.source = source
        self.rows = self.utterances = 0
        self.has_speakers = False
        #: Its lists, its archives, and the folders of its audio.
        self.places: set[str] = set()
        self._stamper = Stamper(may_list=limit is None)
        self._is_slow = self._lacks_stamps = False
        self._columns: dict[str, Any] = {}
        self._batches: list[bytes] = []
        self._drained = False
        self._file: object = None
        self._file_name = ""
        try:
            items = islice(source.plugin.utterances(), limit)
            while self._add_batch(islice(items, _ROWS_PER_BATCH)):
                pass
        except RecipeError as error:
            raise source.error(str(error)) from None
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
            raise source.error(f"cannot read {error.filename}: {error.strerror}") from None
        except Exception as error:
            raise BuildError(f"{source.where}: {source.label}: {describe(error)}") from error
        if not self.rows:
            raise source.error("the source has no rows")
        self.digest = digest_of(source.label, source.split, digest_blocks(self._batches))

    @property
    def settled(self) -> bool:
        """Whether the stamps are sure to show any change."""
        return self._stamper.settled

    def unsettle(self) -> None:
        self._stamper.settled = False

    @property
    def columns(self) -> set[str]:
        return set(map(column_name, self._columns))

    @property
    def warnings(self) -> list[str]:
        source, notes = self.source, list(self.source.plugin.notes)
        if "split" in self._columns and source.split is None:
            notes.append(
                "its column `split` is carried as `source_split`, and decides nothing. To follow "
                "it, list the source once for each `split`, with a `filter` on that column."
            )
        return [f"{source.where}: {source.label}: {note}" for note in notes]

    def __iter__(self) -> Iterator[Utterance]:
        """The utterances, for a step that asks to see them."""
        return (row.utterance for row in self.found())

    def found(self) -> Iterator[Found]:
        rows = chain.from_iterable(map(_decode_batch, self._batches))
        return (row for row in rows if isinstance(row, Found))

    def find_sidecars(self, entry: StepEntry, step: Step) -> None:
        for number, batch in enumerate(map(_decode_batch, self._batches)):
            for row in batch:
                if isinstance(row, Found) and (sidecar := self._sidecar(entry, step, row)):
                    row.sidecars = (row.sidecars or {}) | {entry.label: sidecar}
            self._batches[number] = b"\n".join(map(encode_scalars, batch))
        self.digest = digest_of(self.digest, digest_blocks(self._batches))

    def drain(self) -> Iterator[list[Found | Unusable]]:
        """Hand the rows over in batches, once, and free their memory on the way."""
        if self._drained:
            raise BuildError(f"the listing of {self.source.label} was cut short. Build again.")
        self._drained = True
        self._batches.reverse()
        while self._batches:
            yield _decode_batch(self._batches.pop())

    def _add_batch(self, items: Iterator[Utterance | BadRow]) -> bool:
        began, self._lacks_stamps = time.monotonic(), False
        rows = list(map(self._encode, items))
        self._is_slow |= time.monotonic() - began > _SLOW_SECONDS
        if rows:
            batch = b"\n".join(rows)
            self._batches.append(self._with_stamps(batch) if self._lacks_stamps else batch)
            self.rows += len(rows)
        return bool(rows)

    def _sidecar(self, entry: StepEntry, step: Step, row: Found) -> FoundSidecar | None:
        try:
            if (sidecar := step.find_sidecar(row.utterance)) is None:
                return None
            path = None if sidecar.path is None else os.fspath(sidecar.path)
            stamp = self._stamper.local(path) if path else None
            return FoundSidecar(printable(sidecar.name), path, stamp)
        except Exception as error:
            raise BuildError(
                f"{entry.where}: {entry.label} failed on {row.id!r}: {describe(error)}"
            ) from error

    def _encode(self, item: Utterance | BadRow) -> bytes:
        if not (isinstance(item, (Utterance, BadRow)) and isinstance(item.origin, Origin)):
            raise BuildError(
                f"it should yield an Utterance or a BadRow with an Origin, not {item!r:.200}"
            )
        file, line = item.origin
        if file is not self._file:
            self._file, self._file_name = file, redact_urls(printable(os.fspath(file)))
            if line is not None:
                self.places.add(os.fspath(file))
        if isinstance(item, BadRow):
            detail = item.detail
        else:
            try:
                return self._encode_utterance(item, line)
            except (TypeError, ValueError) as error:
                detail = str(error)
        name = None if item.id is None else redact_id(printable(str(item.id)))
        return encode_scalars(Unusable(name, self._file_name, line, printable(detail)))

    def _encode_utterance(self, item: Utterance, line: int | None) -> bytes:
        recording = item.recording
        offset, duration = recording.offset, recording.duration
        if not 0 <= offset < math.inf:
            raise ValueError(f"offset should be 0 or more, not {offset}")
        if duration is not None and not 0 < duration < math.inf:
            raise ValueError(f"duration should be above 0, not {duration}")
        path = os.fspath(recording.path)
        fields = {**item.fields, **self.source.columns}
        stamp = None
        if recording.digest is None and (self._is_slow or "://" in path):
            self._lacks_stamps = True
        elif recording.digest is None:
            stamp = self._stamper.local(path)
        found = Found(
            redact_id(str(item.id)),
            self._file_name,
            line,
            fields,
            path,
            recording.member,
            offset,
            duration,
            recording.digest,
            stamp,
            None if recording.channel is None else _channel(recording.channel),
            None if item.stated_duration is None else float(item.stated_duration),
            held_out_in=item.held_out_in,
        )
        encoded = encode_scalars(found)
        self.utterances += 1
        self._columns.update(fields)
        self.has_speakers = self.has_speakers or fields.get("speaker") not in (None, "")
        self.places.add(path if recording.member else path.rpartition("/")[0] or path)
        return encoded

    def _with_stamps(self, batch: bytes) -> bytes:
        rows = _decode_batch(batch)
        found = (row for row in rows if isinstance(row, Found))
        bare = [row for row in found if row.stamp is None and row.digest is None]
        stamps = self._stamper.many(row.path for row in bare)
        for row in bare:
            row.stamp = stamps[row.path]
        return b"\n".join(map(encode_scalars, rows))


def _channel(number: int) -> int:
    if operator.index(number) < 0:
        raise ValueError(f"channel should be 0 or more, not {number}")
    return int(number)
