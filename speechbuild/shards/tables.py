"""A partition's table: what the layout needs of its finished rows, as columns, and then the rows.

A table is a record of the cache. So the layout reads a few numbers for each sample of a partition
that has not changed, and a shard reads just its own rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from speechbuild.cache import files
from speechbuild.digests import canonical_json, digest_of, hash_point, number_of
from speechbuild.errors import CacheDamage
from speechbuild.job.run import Run
from speechbuild.shards.assignment import PLACES, Placements, place_rows, shard_point
from speechbuild.shards.fields import PartitionFields, summarize_fields
from speechbuild.shards.review_tally import Tally, merged_speakers, tally_decisions
from speechbuild.shards.scores import SCORES, Scored, tabulate_scores
from speechbuild.sources.partition_manifest import PartitionManifest, StepCount, load_manifest
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import COLUMNS, Digests, digests_of
from speechbuild.steps.finishing import finish_manifest
from speechbuild.steps.leaks import Copies
from speechbuild.steps.records import last_manifest

#: For each sample: where its line starts and ends, digests of its audio and of its id, and the
#: seconds that its file decodes to. Those are 0 for a span.
DETAILS = np.dtype(
    [("start", "<i8"), ("stop", "<i8"), ("audio", "<u8"), ("id", "<u8"), ("decoded", "<f8")]
)
# A row's line begins with its shard point and a checksum, in hexadecimal.
_DIGITS = 16
_BYTES_PER_READ = 1 << 16
_decode_row = msgspec.json.Decoder(Row).decode


class _Section(IntEnum):
    ROWS = 0
    HEAD = 1
    DIGESTS = 2
    PLACES = 3
    PART_DIGESTS = 4
    DETAILS = 5
    DROPS = 6
    #: Each score has a section, from this one on.
    SCORES = 7


class TableHead(Struct, frozen=True):
    """What a table holds beside its columns."""

    samples: int
    parts: list[str]
    step_counts: list[StepCount]
    fields: PartitionFields
    tally: Tally
    #: By score, in the order of their sections: the worst clips.
    worst: dict[str, list[Scored]]
    #: The source, id and split of each row that has audio and was dropped after the last step.
    dropped_last: list[tuple[str, str, str]]


def table_file(run: Run, partition: int, copies: Copies) -> Path:
    """Return the file with a partition's table, without these copies of held-out audio.

    The table points into the packs that its manifest does, so the manifest's checksum names it.
    """
    job = run.job
    identity = digest_of(
        files.checksum_of(last_manifest(run, partition), section=1),
        copies,
        (job.provenance["speechbuild"], job.dataset_version, job.drops_leaks),
        (job.buckets, job.fields, job.float16, job.by_field, job.arrays),
        ({name: score.better for name, score in job.scores.items()}, merged_speakers(run)),
    )
    return run.cache.record(job.writer.namespace, identity, "table")


def has_table(run: Run, partition: int, copies: Copies) -> bool:
    """Return whether a partition's table is there, and was not cut short by a crash."""
    try:
        path = table_file(run, partition, copies)
    except CacheDamage:
        return False
    return files.has_sections(path, _Section.SCORES + len(run.job.scores))


def tabulate(run: Run, partition: int, copies: Copies) -> None:
    """Write a partition's table. Its rows are in the order of their splits and shard points."""
    path = table_file(run, partition, copies)
    last = load_manifest(last_manifest(run, partition))
    finished = finish_manifest(run, last, copies)
    rows = sorted(finished.rows, key=lambda row: (row.split, shard_point(row)))
    shipping = set(map(id, rows))
    dropped_last = [row for row in last.rows if "audio" in row.blobs and id(row) not in shipping]

    places, part_digests = place_rows(run, rows)
    digests = digests_of([*rows, *dropped_last])
    digests["sample"][: len(rows)] = places["sample"]
    lines, details = _encode_rows(rows, places["point"].tolist())
    scores = tabulate_scores(run.job.scores, finished)
    head = TableHead(
        samples=len(rows),
        parts=list(part_digests),
        step_counts=finished.step_counts,
        fields=summarize_fields(run.job, finished.rows),
        tally=tally_decisions(run, finished),
        worst={name: worst for name, (_, worst) in scores.items()},
        dropped_last=[(row.source, row.id, row.split) for row in dropped_last],
    )
    files.save(
        path,
        lines,
        head,
        digests.tobytes(),
        places.tobytes(),
        b"".join(each.tobytes() for each in part_digests.values()),
        details.tobytes(),
        PartitionManifest([], [], finished.dropped, finished.dropped_rows),
        *(scores[name][0].tobytes() for name in sorted(scores)),
    )


class Table:
    """Reads a table's columns as they are asked for. Any read may raise CacheDamage."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.head = files.load(path, TableHead, _Section.HEAD)

    def read_digests(self) -> Digests:
        """Return the digests of the samples."""
        return self.read_all_digests()[: self.head.samples]

    def read_all_digests(self) -> Digests:
        """Return the digests of the samples, and then those of the head's `dropped_last`."""
        return self._column(_Section.DIGESTS, COLUMNS)

    def read_places(self) -> NDArray[np.void]:
        return self._column(_Section.PLACES, PLACES)

    def read_placements(self) -> Placements:
        shape = len(self.head.parts), self.head.samples, 2
        digests = self._column(_Section.PART_DIGESTS, np.dtype("<u8")).reshape(shape)
        return Placements(self.read_places(), dict(zip(self.head.parts, digests, strict=True)))

    def read_details(self) -> NDArray[np.void]:
        return self._column(_Section.DETAILS, DETAILS)

    def read_drops(self) -> PartitionManifest:
        """Return the partition's drops, as a manifest without rows."""
        return files.load(self.path, PartitionManifest, _Section.DROPS)

    def read_scores(self, name: str) -> NDArray[np.void]:
        return self._column(_Section.SCORES + sorted(self.head.worst).index(name), SCORES)

    def read_rows(self, numbers: Iterable[int] | None = None) -> Iterator[Row]:
        """Yield the rows of some samples, or of all."""
        details = self.read_details()
        if numbers is not None:
            details = details[list(numbers)]
        with files.open_cached(self.path) as file:
            for start, stop in details[["start", "stop"]].tolist():
                file.seek(start)
                yield decode_line(self.path, file.read(stop - start))

    def _column(self, section: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.frombuffer(files.load_bytes(self.path, section), dtype)


def read_lines(path: Path, start: int, stop: int) -> Iterator[tuple[bytes, Path]]:
    """Yield a stretch of a table's lines, which sort by shard point, each with the table's path.

    The file is closed between reads, since a shard draws on every partition at once.
    """
    while start < stop:
        with files.open_cached(path) as file:
            file.seek(start)
            block = file.read(min(_BYTES_PER_READ, stop - start))
            if not block.endswith(b"\n"):
                block += file.readline()
        if not block:
            raise CacheDamage(path)
        start += len(block)
        for line in block.splitlines(keepends=True):
            yield line, path


def decode_line(path: Path, line: bytes) -> Row:
    """Return the row in a line of a table, or raise CacheDamage."""
    point, checksum, row = line[:_DIGITS], line[_DIGITS : 2 * _DIGITS], line[2 * _DIGITS :]
    if checksum != _checksum(point, row):
        raise CacheDamage(path)
    return _decode_row(row)


def _checksum(point: bytes, row: bytes) -> bytes:
    return b"%016x" % (xxh3_64_intdigest(point) ^ xxh3_64_intdigest(row))


def _encode_rows(rows: Sequence[Row], points: list[int]) -> tuple[bytearray, NDArray[np.void]]:
    """Return the rows' lines, and their details."""
    lines, details = bytearray(), []
    for row, point in zip(rows, points, strict=True):
        start, prefix, encoded = len(lines), b"%016x" % point, canonical_json(row) + b"\n"
        lines += prefix + _checksum(prefix, encoded) + encoded
        decoded = row.decoded_seconds or 0
        if row.span.offset or row.span.duration:
            decoded = 0
        place = files.SECTION_HEADER.size + start, files.SECTION_HEADER.size + len(lines)
        audio = number_of(row.blobs["audio"].digest)
        details.append((*place, audio, hash_point("id", row.id), decoded))
    return lines, np.array(details, DETAILS)
