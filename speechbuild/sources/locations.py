"""Source locations: the paths and lines that rows leave out, so that a corpus may move."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from speechbuild.cache import files
from speechbuild.cache.digest_cache import Stamp
from speechbuild.job.paths import RunPaths
from speechbuild.sources.rows import Row


class Location(Struct, frozen=True, array_like=True, gc=False):
    """Where a recording is in this build."""

    source: str
    path: str
    member: str | None
    #: None if the source vouches for the digest.
    stamp: Stamp | None


class LocatedRow(Struct, frozen=True, array_like=True, gc=False):
    """A row, with the source locations that it leaves out."""

    row: Row
    location: Location
    origin: str
    stated_duration: float | None
    #: By digest.
    sidecar_paths: dict[str, str]


_decode_lines = msgspec.json.Decoder(LocatedRow).decode_lines


class SourceLocations(Struct):
    """The locations of one partition's rows."""

    #: By digest.
    recordings: dict[str, Location]
    sidecars: dict[str, str]
    #: By the key of the source's row.
    origins: dict[str, str]

    def copy_for(self, row: Row, other: "SourceLocations") -> None:
        """Add what another partition's locations have for one of its rows."""
        self.recordings.setdefault(row.span.digest, other.recordings[row.span.digest])
        self.origins[row.root_key] = other.origins[row.root_key]
        for _, digest in (row.sidecars or {}).values():
            if digest:
                self.sidecars[digest] = other.sidecars[digest]


def load_first_rows(paths: RunPaths, partition: int) -> list[Row]:
    """Return a partition's rows as they are before any step."""
    return [located.row for located in _read_lines(paths, partition)]


def load_locations(paths: RunPaths, partition: int) -> SourceLocations:
    """Return the locations of every row that a partition has held so far."""
    if paths.locations_of_pieces(partition).exists():
        return files.load(paths.locations_of_pieces(partition), SourceLocations)
    locations = SourceLocations({}, {}, {})
    for each in _read_lines(paths, partition):
        locations.recordings[each.row.span.digest] = each.location
        locations.sidecars |= each.sidecar_paths
        locations.origins[each.row.root_key] = each.origin
    return locations


def _read_lines(paths: RunPaths, partition: int) -> Iterator[LocatedRow]:
    for section in files.read_sections(paths.first_rows(partition)):
        yield from _decode_lines(section)
