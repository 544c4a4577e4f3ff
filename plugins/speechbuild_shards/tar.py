import tarfile
from collections.abc import Iterable, Iterator

from speechbuild import Member, Sample, Writer

_BLOCK = tarfile.BLOCKSIZE
_NAME_BYTES, _SIZE_AT, _CHECKSUM_AT = 100, 124, 148
_BLANK = tarfile.TarInfo().tobuf(tarfile.USTAR_FORMAT)
_BLANK_CHECKSUM = int(_BLANK[_CHECKSUM_AT : _CHECKSUM_AT + 6], 8)


class TarWriter(Writer):
    """WebDataset shards: plain tar files, with no time or owner that would make two differ."""

    name = "webdataset"
    version = 1
    extension = "tar"
    overhead = 2 * _BLOCK

    def size(self, sample: Sample) -> int:
        """Return the bytes of the sample's headers and members, each padded to a block."""
        return sum(_BLOCK + member.size + -member.size % _BLOCK for member in sample.members)

    def write(self, samples: Iterable[Sample]) -> Iterator[bytes | Member]:
        """Yield each member between its header and its padding, and then the end of the tar."""
        for sample in samples:
            for member in sample.members:
                yield _header(f"{sample.key}.{member.name}", member.size)
                yield member
                yield bytes(-member.size % _BLOCK)
        yield bytes(self.overhead)


def _header(name: str, size: int) -> bytes:
    """Return the header that tarfile would write, by filling in a blank one, which is faster."""
    encoded = name.encode()
    if len(encoded) > _NAME_BYTES or size >= 8**11:
        raise ValueError(f"a tar header cannot hold the member {name} of {size} bytes")
    digits = b"%011o" % size
    checksum = _BLANK_CHECKSUM + sum(encoded) + sum(digits) - ord("0") * len(digits)
    return b"%b%b%b%b%06o%b" % (
        encoded,
        _BLANK[len(encoded) : _SIZE_AT],
        digits,
        _BLANK[_SIZE_AT + 11 : _CHECKSUM_AT],
        checksum,
        _BLANK[_CHECKSUM_AT + 6 :],
    )
