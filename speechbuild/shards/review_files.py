"""Writes what the review page needs beside a dataset: the dropped clips, and where audio lies.

These files stay in the output's own folder, and are never pushed or exported.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec import Struct

from speechbuild.cache import files
from speechbuild.cache.records import Blob
from speechbuild.dataset import format
from speechbuild.drops import DropRecord
from speechbuild.job.run import Run
from speechbuild.shards.fields import common_type, type_of
from speechbuild.sources.locations import Location, SourceLocations
from speechbuild.sources.partition_manifest import DropDetails, PartitionManifest
from speechbuild.sources.rows import Row, Span

#: Each drop as dropped.jsonl has it, with the clip's place and fields.
DROPS = "drops.jsonl"
#: A `Sound` for each clip whose audio is not in a shard.
SOUNDS = "sounds.jsonl"
CONTENTS = "contents"

_encode = msgspec.json.Encoder().encode


class Sound(Struct, frozen=True, array_like=True, gc=False):
    """Where to find a clip's audio: in the cache, or else in its source."""

    key: str
    audio: Blob | None
    location: Location
    span: Span


class Contents(Struct, frozen=True):
    #: The checksums of the files of the dataset that these files belong to.
    checksums: dict[str, str]
    #: The type of each field of the dropped clips.
    columns: dict[str, str]
    #: Whether the kept clips have been through a step that cuts.
    is_cut: bool
    #: Each rename or merge of speakers that the dataset has, as the old and the new name.
    renames: list[tuple[str, str]]


class ReviewFiles:
    """Takes in one partition at a time."""

    def __init__(self, run: Run, drops: IO[bytes], sounds: IO[bytes]) -> None:
        self._run, self._drops, self._sounds = run, drops, sounds
        self._types: dict[str, set[str]] = defaultdict(set)
        # Locations may hold credentials.
        os.fchmod(sounds.fileno(), 0o600)
        for drop in files.load(run.paths.rejected, list[DropRecord]):
            drops.write(_encode(drop.as_line()) + b"\n")

    def add_drops(self, manifest: PartitionManifest, locations: SourceLocations) -> None:
        """Add a finished partition's drops."""
        for drop, row, details in manifest.drops():
            line = drop.as_line() | {"origin": locations.origins[row.root_key]}
            line |= self._describe(row, details)
            self._drops.write(_encode(line) + b"\n")
        placed = (row for _, row, details in manifest.drops() if details.has_a_place)
        self.add_sounds(placed, locations)

    def add_sounds(self, rows: Iterable[Row], locations: SourceLocations) -> None:
        """Note where the audio of these rows lies, since no shard has it."""
        for row in rows:
            key, location = format.sample_key(row.source, row.id), locations.recordings
            sound = Sound(key, row.blobs.get("audio"), location[row.span.digest], row.span)
            self._sounds.write(_encode(sound) + b"\n")

    def finish(self, folder: Path, staging: Path) -> None:
        """Write the file that ties the others to the staged dataset."""
        names = (format.DROPPED, format.DIGESTS)
        contents = Contents(
            checksums={name: format.sha256_of(staging / name) for name in names},
            columns={name: common_type(types) for name, types in self._types.items()},
            is_cut=any(step.cuts for step in self._run.job.steps),
            renames=self._run.job.renames,
        )
        files.save(folder / CONTENTS, contents)

    def _describe(self, row: Row, details: DropDetails) -> dict[str, Any]:
        for name, value in row.scalars.items():
            self._types[name].add(type_of(value))
        line: dict[str, Any] = {"split": row.split, "fields": row.scalars}
        line |= {"may_keep": details.may_keep, "is_left_out": details.is_left_out}
        if details.copy_of:
            line["twin_source"], line["twin"] = details.copy_of
        if details.has_a_place:
            line |= _place_of(row)
            line["duration"] = row.duration if "audio" in row.blobs else row.span.duration
        return line


@contextmanager
def writing_review_files(run: Run, folder: Path) -> Iterator[ReviewFiles]:
    """Yield the files to fill, which appear in a folder when the block succeeds."""
    with files.atomic_write(folder / DROPS) as drops, files.atomic_write(folder / SOUNDS) as sounds:
        yield ReviewFiles(run, drops, sounds)


def _place_of(row: Row) -> dict[str, Any]:
    span = row.span
    return {
        "row": row.root_key[:16],
        "is_cut": row.uncut is not None,
        "recording": span.digest[:16],
        "start": span.offset,
        "end": span.offset + (span.duration or row.decoded_seconds or 0),
        "channel": -1 if span.channel is None else span.channel,
    }


def read_contents(folder: Path, info: dict[str, Any]) -> Contents | None:
    """Return the list of the files that a build left for the page, if they are this dataset's."""
    contents = files.load_if_sound(folder / format.REVIEW / CONTENTS, Contents)
    if contents and contents.checksums.items() <= info["files"].items():
        return contents
    return None


def publish_review_files(staged: Path, output: Path) -> None:
    """Put a build's files in the place of the last build's."""
    # On a cluster, a leader that has died may have moved them.
    if staged.exists():
        shutil.rmtree(output / format.REVIEW, ignore_errors=True)
        staged.replace(output / format.REVIEW)
