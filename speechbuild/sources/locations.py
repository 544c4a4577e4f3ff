"""Source locations: the paths and lines that rows leave out, so that a corpus may move."""

from msgspec import Struct

from speechbuild.cache import files
from speechbuild.cache.digest_cache import Stamp
from speechbuild.job.paths import RunPaths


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


def load_locations(paths: RunPaths, partition: int) -> SourceLocations:
    return files.load(paths.locations(partition), SourceLocations)
