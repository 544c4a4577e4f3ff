"""Reads tars, plain or compressed, without extracting anything."""

import io
import lzma
import os
import tarfile
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from speechbuild import Drop, RecipeError
from speechbuild_corpora.reading.lines import MAX_LINE, StrPath

EXTENSIONS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DAMAGE = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError)


class CutShort(Exception):
    """A tar ends early, or has a damaged header. The entry before that may be incomplete."""

    def __str__(self) -> str:
        return "the tar is cut short or damaged here, and what follows is lost"


class Entry(NamedTuple):
    """A file or a link in a tar."""

    name: str
    #: `offset+size`, for `Recording.member`. Members sort in the order of the tar.
    member: str
    is_regular: bool
    #: None unless it was asked for, and is small enough to be text.
    content: bytes | None


def read_entries(path: StrPath, wants_content: Callable[[str], bool]) -> Iterator[Entry]:
    """Yield a tar's entries in one pass. Raise CutShort after the last, if the tar is not whole."""
    with _open(path) as tar:
        stream = _stream_of(tar)
        try:
            for info in tar:
                name, content = info.name.removeprefix("./"), None
                if info.isreg() and info.size <= MAX_LINE and wants_content(name):
                    stream.seek(info.offset_data)
                    content = stream.read(info.size)
                if not info.isdir():
                    yield Entry(name, f"{info.offset_data:018d}+{info.size}", info.isreg(), content)
            # tarfile takes a cut or a damaged header for the end.
            stream.seek(tar.offset)
            end = stream.read(2 * tarfile.BLOCKSIZE)
            # A compressed file's checksum is at its very end.
            stream.seek(0, os.SEEK_END)
        except (tarfile.TarError, EOFError):
            raise CutShort from None
        except _DAMAGE as error:
            if getattr(error, "errno", None):
                raise
            # Nothing tells which of the entries that were read are wrong.
            raise RecipeError(f"{path}: its compression is damaged: {error}") from None
    if end != bytes(2 * tarfile.BLOCKSIZE):
        raise CutShort


def members_by_name(path: StrPath) -> dict[str, str]:
    """Return the `member` of each file that is whole in a tar."""
    entries: list[Entry] = []
    try:
        entries.extend(read_entries(path, lambda name: False))
    except CutShort:
        del entries[-1:]
    return {entry.name: entry.member for entry in entries if entry.is_regular}


class _Cursor(threading.local):
    """A thread's place in the compressed tar that it last read.

    Such a tar can be read only from its start. Each thread asks for members in their order, so
    one pass serves them all, if a member that is opened twice is remembered.
    """

    version: object = None
    tar: tarfile.TarFile
    last = "", b""

    def close(self) -> None:
        if self.version:
            self.version, self.last = None, ("", b"")
            self.tar.close()

    def read(self, path: StrPath, member: str) -> bytes:
        status = os.stat(path)
        # A forked process shares its parent's place in the file.
        version = os.fspath(path), status.st_ino, status.st_ctime_ns, os.getpid()
        if version != self.version:
            self.close()
            self.tar, self.version = _open(path), version
        if member != self.last[0]:
            offset, size = map(int, member.split("+"))
            stream = _stream_of(self.tar)
            stream.seek(offset)
            self.last = member, stream.read(size)
        return self.last[1]


_cursor = _Cursor()


def open_member(path: StrPath, member: str) -> IO[bytes]:
    """Open the bytes of an `Entry.member`."""
    try:
        return io.BytesIO(_cursor.read(path, member))
    except BaseException as error:
        _cursor.close()
        if isinstance(error, (*_DAMAGE, RecipeError)) and not getattr(error, "errno", None):
            raise Drop("unreadable_audio", "its tar is damaged", faulty=True) from None
        raise


def _open(path: StrPath) -> tarfile.TarFile:
    with suppress(tarfile.TarError, EOFError, zlib.error):
        return tarfile.open(path)
    raise RecipeError(f"{path} is not a tar that is plain, or compressed with gzip, bzip2 or xz")


def _stream_of(tar: tarfile.TarFile) -> IO[bytes]:
    stream: IO[bytes] = tar.fileobj  # type: ignore[assignment]
    return stream
