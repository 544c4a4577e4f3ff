"""A partition manifest: the rows of one partition between two steps, pointing into the cache."""

import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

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


class PartitionManifest(Struct):
    rows: list[Row]
    #: These two cover every step so far.
    dropped: list[DropRecord] = []
    step_counts: list[StepCount] = []

    def add_drop(self, row: Row, step: str, drop: DropRecord) -> None:
        """Record that a step has dropped a row."""
        self.dropped.append(drop_row(row, step, drop))

    def microseconds(self) -> int:
        """Return the length of the rows' audio."""
        return sum(round(row.duration * 1e6) for row in self.rows if "audio" in row.blobs)

    def save(self, path: Path) -> None:
        """Write the names of the packs that it points into, and then the manifest itself."""
        packs = sorted({blob.pack for row in self.rows for blob in row.blobs.values()})
        files.save(path, packs, zlib.compress(canonical_json(self), 1))


def load_manifest(path: Path) -> PartitionManifest:
    return msgspec.json.decode(zlib.decompress(files.load_bytes(path, 1)), type=PartitionManifest)


def is_usable(manifest: Path, packs: Packs) -> bool:
    """Return whether a manifest is there, with every pack that it points into."""
    needed = files.load_if_sound(manifest, list[str])
    return needed is not None and all(map(packs.exists, needed))
