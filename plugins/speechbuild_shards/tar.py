import tarfile
from collections.abc import Iterable, Iterator

from speechbuild import Member, Sample, Writer

_BLOCK = tarfile.BLOCKSIZE


class TarWriter(Writer):
    """WebDataset shards: plain tar files, with no time or owner that would make two differ."""

    name = "webdataset"
    extension = "tar"
    overhead = 2 * _BLOCK

    def size(self, sample: Sample) -> int:
        return sum(_BLOCK + member.size + -member.size % _BLOCK for member in sample.members)

    def write(self, samples: Iterable[Sample]) -> Iterator[bytes | Member]:
        for sample in samples:
            for member in sample.members:
                header = tarfile.TarInfo(f"{sample.key}.{member.name}")
                header.size = member.size
                yield header.tobuf(tarfile.USTAR_FORMAT)
                yield member
                yield bytes(-member.size % _BLOCK)
        yield bytes(self.overhead)
