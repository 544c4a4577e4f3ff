"""The bulk of a large digest cache: a sorted file that is searched where it lies.

It has blocks of a few entries, each a section, and then a directory of the blocks. A damaged block
counts as empty.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import msgspec

from speechbuild.cache import files
from speechbuild.errors import CacheDamage

#: By the hash of a file's name: the seal of its stamp, and then its digest.
Entries = dict[int, str]

_ENTRIES_PER_BLOCK = 24
_decode = msgspec.json.Decoder(Entries).decode


class DigestArchive:
    """Opens the file on the first look-up, and holds it until `close`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: IO[bytes] | None = None
        #: Each block's lowest key, and its offset.
        self._directory: tuple[array[int], array[int]] | None = None

    def get(self, key: int) -> str:
        """Return an entry, or "" if there is none."""
        lowest, offsets = self._open()
        number = bisect_right(lowest, key) - 1
        return self._read(offsets[number]).get(key, "") if number >= 0 else ""

    def blocks(self) -> Iterator[Entries]:
        """Yield every entry, in blocks that are in the order of their keys."""
        return map(self._read, self._open()[1])

    def add(self, new: Entries) -> None:
        """Write the file again with these entries, which replace any with the same keys."""
        # Another build may have added some since the file was opened.
        self.close()
        lowest, offsets, entries = array("Q"), array("Q"), self._merged_with(new)
        with files.atomic_write(self._path) as file:
            while block := dict(islice(entries, _ENTRIES_PER_BLOCK)):
                lowest.append(next(iter(block)))
                offsets.append(file.tell())
                files.write_section(file, msgspec.json.encode(block))
            files.write_last_sections(file, lowest.tobytes(), offsets.tobytes())
        self.close()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = self._directory = None

    def _merged_with(self, new: Entries) -> Iterator[tuple[int, str]]:
        keys, done = sorted(new), 0
        for block in filter(None, self.blocks()):
            stop = bisect_left(keys, max(block) + 1, done)
            block.update((key, new[key]) for key in keys[done:stop])
            done = stop
            yield from sorted(block.items())
        yield from ((key, new[key]) for key in keys[done:])

    def _open(self) -> "tuple[array[int], array[int]]":
        if self._directory is None:
            self._directory = array("Q"), array("Q")
            with suppress(FileNotFoundError, CacheDamage):
                self._file = file = open(self._path, "rb")  # noqa: SIM115
                files.seek_last_sections(file)
                lowest, offsets = files.read_section(file), files.read_section(file)
                self._directory = array("Q", lowest), array("Q", offsets)
        return self._directory

    def _read(self, offset: int) -> Entries:
        assert self._file
        self._file.seek(offset)
        try:
            return _decode(files.read_section(self._file))
        except CacheDamage:
            return {}
