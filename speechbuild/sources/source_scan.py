"""One pass over a source, which is all that a build with nothing to do has to make.

Rows are held in encoded batches, with the stamps of their files. The digest of a batch tells
whether anything in it was touched.
"""

import math
import operator
import os
import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from speechbuild.api.source import BadRow, Origin, Utterance
from speechbuild.api.step import Step
from speechbuild.cache.spill import Spill
from speechbuild.digests import digest_bytes, digest_of
from speechbuild.drops import DropRecord
from speechbuild.errors import BuildError, RecipeError, describe
from speechbuild.grouping import in_groups
from speechbuild.recipe.model import SourceEntry, StepEntry
from speechbuild.redaction import redact_id, redact_urls
from speechbuild.sources.scalars import column_name, encode_scalars, printable
from speechbuild.sources.scanned_rows import ScannedRow, ScannedSidecar, decode_rows, encode_rows
from speechbuild.sources.stamps import Stamper

_ROWS_PER_BATCH, _BYTES_PER_BATCH = 1024, 1 << 22
# A batch that takes longer is on a network's file system, where threads help and do not hinder.
_SLOW_SECONDS = 0.2


class SourceScan:
    """What one source holds now. Making one reads the source and stats its files."""

    def __init__(self, source: SourceEntry, limit: int | None, digest_scope: str) -> None:
        self.entry = source
        #: Names the digest cache of its files.
        self.digest_scope = digest_scope
        self.row_count = self.utterance_count = 0
        self.has_speakers = False
        #: Its lists, its archives, and the folders of its audio.
        self.places: set[str] = set()
        self._stamper = Stamper(may_list=limit is None)
        self._is_slow = self._lacks_stamps = False
        self._columns: dict[str, Any] = {}
        #: What `decode_rows` takes, and the digest of each.
        self.batches = Spill()
        self.batch_digests: list[str] = []
        self._batch_began = time.monotonic()
        self._file: object = None
        self._file_name = ""
        try:
            rows = map(self._encode, islice(source.plugin.utterances(), limit))
            for batch in in_groups(rows, len, _BYTES_PER_BATCH, _ROWS_PER_BATCH):
                self._add_batch(batch)
        except RecipeError as error:
            raise source.error(str(error)) from None
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
            raise source.error(f"cannot read {error.filename}: {error.strerror}") from None
        except Exception as error:
            raise BuildError(f"{source.where}: {source.label}: {describe(error)}") from error
        if not self.row_count:
            raise source.error("the source has no rows")

    def digest(self) -> str:
        """Return a digest that is the same while the rows are, and no file has been touched."""
        return digest_of(self.entry.label, self.entry.split, self.batch_digests)

    @property
    def is_settled(self) -> bool:
        """Whether the stamps are sure to show any change."""
        return self._stamper.is_settled

    def distrust_stamps(self) -> None:
        """Make the next build hash this source's rows again, even if no stamp has moved."""
        self._stamper.is_settled = False

    @property
    def columns(self) -> set[str]:
        return set(map(column_name, self._columns))

    @property
    def warnings(self) -> list[str]:
        source, notes = self.entry, list(self.entry.plugin.notes)
        if "split" in self._columns and source.split is None:
            notes.append(
                "its column `split` is carried as `source_split`, and decides nothing. To follow "
                "it, list the source once for each `split`, with its `subset` if it has that "
                "setting, or else with a `filter` on that column."
            )
        return [f"{source.where}: {source.label}: {note}" for note in notes]

    def __iter__(self) -> Iterator[Utterance]:
        """Yield the utterances, for a step that asks to see them."""
        return (row.as_utterance() for row in self.usable_rows())

    def usable_rows(self) -> Iterator[ScannedRow]:
        rows = chain.from_iterable(map(decode_rows, self.batches))
        return (row for row in rows if row.drop is None)

    def find_sidecars(self, entry: StepEntry, step: Step) -> None:
        """Ask a step for each row's sidecar, and stat the files."""
        for number, batch in enumerate(map(decode_rows, self.batches)):
            for row in batch:
                sidecar = None if row.drop else self._sidecar(entry, step, row)
                if sidecar:
                    row.sidecars = (row.sidecars or {}) | {entry.label: sidecar}
            self.batches[number] = encoded = encode_rows(batch)
            self.batch_digests[number] = digest_bytes(encoded)

    def _add_batch(self, rows: list[bytes]) -> None:
        self._is_slow |= time.monotonic() - self._batch_began > _SLOW_SECONDS
        batch = b"\n".join(rows)
        if self._lacks_stamps:
            batch = self._with_stamps(batch)
        self.batches.append(batch)
        self.batch_digests.append(digest_bytes(batch))
        self.row_count += len(rows)
        self._batch_began, self._lacks_stamps = time.monotonic(), False

    def _sidecar(self, entry: StepEntry, step: Step, row: ScannedRow) -> ScannedSidecar | None:
        try:
            sidecar = step.find_sidecar(row.as_utterance())
            if sidecar is None:
                return None
            path = None if sidecar.path is None else os.fspath(sidecar.path)
            stamp = self._stamper.local(path) if path else None
            return ScannedSidecar(printable(sidecar.name), path, stamp)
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
        reason = "bad_row"
        if isinstance(item, BadRow):
            reason, detail = item.reason, item.detail
        else:
            try:
                return self._encode_utterance(item, line)
            except (TypeError, ValueError) as error:
                detail = str(error)
        name = None if item.id is None else redact_id(printable(str(item.id)))
        drop = DropRecord(reason, printable(detail), faulty=reason == "bad_row", id=name)
        return encode_scalars(ScannedRow(file=self._file_name, line=line, drop=drop))

    def _encode_utterance(self, item: Utterance, line: int | None) -> bytes:
        recording = item.recording
        offset, duration = recording.offset, recording.duration
        if not 0 <= offset < math.inf:
            raise ValueError(f"offset should be 0 or more, not {offset}")
        if duration is not None and not 0 < duration < math.inf:
            raise ValueError(f"duration should be above 0, not {duration}")
        path = os.fspath(recording.path)
        fields = {**item.fields, **self.entry.columns}
        stamp = None
        if recording.digest is None and (self._is_slow or "://" in path):
            self._lacks_stamps = True
        elif recording.digest is None:
            stamp = self._stamper.local(path)
        row = ScannedRow(
            id=redact_id(str(item.id)),
            file=self._file_name,
            line=line,
            fields=fields,
            path=path,
            member=recording.member,
            offset=offset,
            duration=duration,
            channel=None if recording.channel is None else _channel(recording.channel),
            overrun=float(recording.overrun),
            digest=recording.digest,
            stamp=stamp,
            stated_duration=None if item.stated_duration is None else float(item.stated_duration),
            held_out_in=item.held_out_in,
        )
        encoded = encode_scalars(row)
        self.utterance_count += 1
        self._columns.update(fields)
        self.has_speakers = self.has_speakers or fields.get("speaker") not in (None, "")
        self.places.add(path if recording.member else path.rpartition("/")[0] or path)
        return encoded

    def _with_stamps(self, batch: bytes) -> bytes:
        """Return a batch with the stamps that were put off, which are now taken together."""
        rows = decode_rows(batch)
        bare = [row for row in rows if not (row.drop or row.stamp) and row.digest is None]
        stamps = self._stamper.many(row.path for row in bare)
        for row in bare:
            row.stamp = stamps[row.path]
        return encode_rows(rows)


def _channel(number: int) -> int:
    if operator.index(number) < 0:
        raise ValueError(f"channel should be 0 or more, not {number}")
    return int(number)
