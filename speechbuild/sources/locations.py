"""Source locations: the paths and lines that rows leave out, so that a corpus may move."""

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


class SourceLocations(Struct):
    """The locations of one partition's rows."""

    #: By digest.
    recordings: dict[str, Location]
    sidecars: dict[str, str]
    #: By the key of the source's row.
    origins: dict[str, str]
    stated_durations: dict[str, float]

    def copy_for(self, row: Row, other: "SourceLocations") -> None:
        """Add what another partition's locations have for one of its rows."""
        self.recordings.setdefault(row.span.digest, other.recordings[row.span.digest])
        self.origins[row.root_key] = other.origins[row.root_key]
        if row.root_key in other.stated_durations:
            self.stated_durations[row.root_key] = other.stated_durations[row.root_key]
        for _, digest in (row.sidecars or {}).values():
            if digest:
                self.sidecars[digest] = other.sidecars[digest]


def load_locations(paths: RunPaths, partition: int) -> SourceLocations:
    """Return the locations of every row that a partition has held so far."""
    file = paths.locations_of_pieces(partition)
    return files.load(file if file.exists() else paths.locations(partition), SourceLocations)
