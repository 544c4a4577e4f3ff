"""A partition manifest: the rows of one partition between two steps, pointing into the cache."""

import zlib
from pathlib import Path

import msgspec
from msgspec import Struct

from speechbuild.cache import files
from speechbuild.cache.packs import Packs
from speechbuild.cache.records import Blob
from speechbuild.digests import canonical_json
from speechbuild.drops import IGNORED, DropRecord
from speechbuild.job.job import StepSpec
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


class DroppedClip(Struct, frozen=True, array_like=True, gc=False):
    source: str
    id: str
    text: str
    audio: Blob


class PartitionManifest(Struct):
    rows: list[Row]
    #: These three cover every step so far.
    dropped: list[DropRecord] = []
    step_counts: list[StepCount] = []
    #: The dropped clips that the report may play.
    playable: list[DroppedClip] = []

    def add_drop(self, row: Row, step: StepSpec, drop: DropRecord) -> None:
        """Record that a step has dropped a row."""
        record = drop_row(row, step.plugin.label, drop, step.earlier_scores)
        self.dropped.append(record)
        # Nobody should hear again a clip that was taken out by name, or for another cause.
        if record.scores and step.reads_scores and drop.reason != IGNORED:
            text = row.scalars.get("text") or ""
            self.playable.append(DroppedClip(row.source, row.id, text, row.blobs["audio"]))

    def microseconds(self) -> int:
        """Return the length of the rows' audio."""
        return sum(round(row.duration * 1e6) for row in self.rows if "audio" in row.blobs)

    def save(self, path: Path) -> None:
        """Write the names of the packs that it points into, and then the manifest itself."""
        packs = {blob.pack for row in self.rows for blob in row.blobs.values()}
        packs.update(clip.audio.pack for clip in self.playable)
        files.save(path, sorted(packs), zlib.compress(canonical_json(self), 1))


def load_manifest(path: Path) -> PartitionManifest:
    return msgspec.json.decode(zlib.decompress(files.load_bytes(path, 1)), type=PartitionManifest)


def is_usable(manifest: Path, packs: Packs) -> bool:
    """Return whether a manifest is there, with every pack that it points into."""
    needed = files.load_if_sound(manifest, list[str])
    return needed is not None and all(map(packs.exists, needed))
