"""Where a dataset's bytes are: in a folder, or at a URL."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from speechbuild.dataset import format
from speechbuild.errors import DatasetError, RecipeError
from speechbuild.remote import files, urls

#: An offset and a size.
ByteRange = tuple[int, int]
# dataset.json has its fingerprint within this many bytes of its start.
_HEAD = 512


class Store:
    """Reads a dataset's files by their names within it. A failed read raises OSError.

    A store holds no open file, so it can be pickled and forked.
    """

    def __init__(self, location: str) -> None:
        #: The folder or the URL, for messages. It has no credentials.
        self.location = location

    def locate(self, name: str) -> Path | str:
        """Return the path or the whole URL of a file, for another library to open."""
        raise NotImplementedError

    def read(self, name: str) -> bytes:
        """Return the whole content of a file."""
        raise NotImplementedError

    def read_ranges(
        self, name: str, ranges: Iterable[ByteRange], size: int | None = None
    ) -> list[bytes]:
        """Return the bytes in each range of a file. `size` is the size that the file should be."""
        raise NotImplementedError

    def refuse_half_published(self) -> None:
        """Raise DatasetError if a build is known to be replacing the dataset's files."""

    def read_description(self) -> dict[str, Any]:
        """Return the content of dataset.json."""
        try:
            content = self.read(format.DESCRIPTION)
        except (FileNotFoundError, NotADirectoryError):
            raise format.not_a_dataset(self.location) from None
        return format.decode_description(content, f"{self.location}/{format.DESCRIPTION}")

    def refuse_rebuilt(self, fingerprint: str) -> None:
        """Raise DatasetError unless the dataset still has this fingerprint.

        Call this after a read. A build marks the folder first and replaces dataset.json last, so
        whatever was read before a successful call belongs to the same dataset.
        """
        self.refuse_half_published()
        try:
            (head,) = self.read_ranges(format.DESCRIPTION, [(0, _HEAD)])
        except OSError:
            head = b""
        if fingerprint.encode() not in head:
            now = self.read_description().get("fingerprint")
            if now != fingerprint:
                raise DatasetError(
                    f"{self.location} was rebuilt after it was opened: its fingerprint was "
                    f"{fingerprint}, and is now {now}. Open it again. While a model trains, build "
                    "into another folder."
                )


class LocalStore(Store):
    """A dataset in a folder."""

    def locate(self, name: str) -> Path:
        return Path(self.location, name)

    def read(self, name: str) -> bytes:
        return self.locate(name).read_bytes()

    def read_ranges(
        self, name: str, ranges: Iterable[ByteRange], size: int | None = None
    ) -> list[bytes]:
        descriptor = os.open(f"{self.location}/{name}", os.O_RDONLY)
        try:
            found = os.fstat(descriptor).st_size
            if size is not None and found != size:
                raise OSError(f"the shard has {found} bytes, not {size}")
            return [os.pread(descriptor, length, offset) for offset, length in ranges]
        finally:
            os.close(descriptor)

    def refuse_half_published(self) -> None:
        format.refuse_half_published(self.location)


class RemoteStore(Store):
    """A dataset at any URL that fsspec can open."""

    def __init__(self, url: str) -> None:
        super().__init__(urls.without_credentials(url).rstrip("/"))
        self._url = url

    def locate(self, name: str) -> str:
        return urls.encode(urls.join(self._url, name))

    def read(self, name: str) -> bytes:
        with _as_dataset_error():
            return files.read(self.locate(name))

    def read_ranges(
        self, name: str, ranges: Iterable[ByteRange], size: int | None = None
    ) -> list[bytes]:
        parts = []
        for offset, length in ranges:
            with _as_dataset_error():
                part = files.read_range(self.locate(name), offset, length)
            if size is not None and len(part) != length:
                cause = "the server ignores ranges" if len(part) == size else "it ends early"
                raise OSError(f"{length} bytes were asked for and {len(part)} came: {cause}")
            parts.append(part)
        return parts


@contextmanager
def _as_dataset_error() -> Iterator[None]:
    """Report a URL that cannot be used as the reader's error, since no recipe is involved."""
    try:
        yield
    except RecipeError as error:
        raise DatasetError(str(error)) from None


def open_store(place: str | os.PathLike[str]) -> Store:
    """Return the store for a dataset's folder or URL."""
    if isinstance(place, str) and "://" in place and not os.path.isdir(place):
        return RemoteStore(place)
    return LocalStore(str(Path(place).expanduser().absolute()))
