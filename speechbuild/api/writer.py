"""Writers put samples into shard files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

from speechbuild.api.plugin import Plugin


class Member(NamedTuple):
    """One file of a sample, such as `flac` or `log_mel.npy`."""

    name: str
    size: int
    read: Callable[[], bytes]


class Sample(NamedTuple):
    """One utterance as a shard holds it: the files that share a key."""

    key: str
    members: Sequence[Member]


class Writer(Plugin):
    """A container that holds each member's bytes as they are, for the index to point at."""

    #: Ends the name of each shard.
    extension: ClassVar[str]
    #: Bytes in a shard that belong to no sample.
    overhead: ClassVar[int] = 0

    def size(self, sample: Sample) -> int:
        """Return the number of bytes that this sample adds to a shard."""
        raise NotImplementedError

    def write(self, samples: Iterable[Sample]) -> Iterator[bytes | Member]:
        """Yield the shard in order: the container's own bytes, and every member in its place."""
        raise NotImplementedError
