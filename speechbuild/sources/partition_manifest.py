"""A partition manifest: the rows of one partition between two steps, pointing into the cache."""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from speechbuild.cache import files
from speechbuild.cache.packs import Packs
from speechbuild.digests import canonical_json
from speechbuild.drops import DropRecord
from speechbuild.sources.rows import Row, drop_row


class StepCount(Struct, frozen=True, array_like=True):
    """What one step did to one partition."""

    seen: int
    #: How many of those utterances were computed by the run with the token `run`.
    computed: int
    run: str
    #: The audio that is left after the step. A whole number, so that sums agree in any order.
    microseconds: int
    #: What the task took in that run.
    seconds: float = 0.0
    #: The ids that reached the step, of those that it names.
    met: list[str] = []


class DropDetails(Struct, frozen=True, array_like=True, gc=False):
    """What the report and the review page may do with a dropped row."""

    #: Whether the report may play it.
    is_reported: bool = False
    #: Whether a keep would bring it back.
    may_keep: bool = False
    #: Whether it is a part that a step left out, which never was a clip.
    is_left_out: bool = False
    #: False for such a part if the step did not say where it lies.
    has_a_place: bool = True
    #: The source and the id of the held-out clip that has its audio.
    copy_of: tuple[str, str] | None = None


class PartitionManifest(Struct):
    rows: list[Row]
    #: These three cover every step so far.
    step_counts: list[StepCount] = []
    dropped: list[DropRecord] = []
    #: For each drop: its row as it was, with only its audio and its plain fields.
    dropped_rows: list[tuple[Row, DropDetails]] = []

    def without_rows(self) -> "PartitionManifest":
        """Return a copy with the counts and the drops, to take the rows after one more stage."""
        return PartitionManifest(
            [], list(self.step_counts), list(self.dropped), list(self.dropped_rows)
        )

    def add_drop(
        self,
        row: Row,
        stage: str,
        drop: DropRecord,
        scores: Iterable[str] = (),
        details: DropDetails | None = None,
    ) -> None:
        """Record that a step or another stage has dropped a row, with these of its scores."""
        self.dropped.append(drop_row(row, stage, drop, scores))
        scalars = {
            name: value
            for name, value in row.scalars.items()
            if not (name.startswith("_") or isinstance(value, list | dict))
        }
        blobs = {name: blob for name, blob in row.blobs.items() if name == "audio"}
        remains = replace(row, scalars=scalars, blobs=blobs, sidecars=None, audio_digests=())
        self.dropped_rows.append((remains, details or DropDetails()))

    def drops(self) -> Iterator[tuple[DropRecord, Row, DropDetails]]:
        """Yield each drop with its row."""
        for drop, (row, details) in zip(self.dropped, self.dropped_rows, strict=True):
            yield drop, row, details

    def microseconds(self) -> int:
        """Return the length of the rows' audio."""
        return sum(round(row.duration * 1e6) for row in self.rows if "audio" in row.blobs)

    def save(self, path: Path) -> None:
        """Write the names of the packs that it points into, and then the manifest itself."""
        packs = {blob.pack for row in self.rows for blob in row.blobs.values()}
        reported = (row for row, details in self.dropped_rows if details.is_reported)
        packs.update(row.blobs["audio"].pack for row in reported)
        files.save(path, sorted(packs), zlib.compress(canonical_json(self), 1))


def load_manifest(path: Path) -> PartitionManifest:
    return msgspec.json.decode(zlib.decompress(files.load_bytes(path, 1)), type=PartitionManifest)


def is_usable(manifest: Path, packs: Packs) -> bool:
    """Return whether a manifest is there, with every pack that it points into."""
    needed = files.load_if_sound(manifest, list[str])
    return needed is not None and all(map(packs.exists, needed))
