"""A file or a folder in remote storage."""

import posixpath
import tempfile
from dataclasses import dataclass
from os import PathLike
from typing import IO, Any, Self
from urllib.parse import unquote

from pydantic_core import core_schema

from speechbuild.remote import files, urls


@dataclass(frozen=True, repr=False)
class Url:
    """The address of a remote file or folder, for settings (as `Url | Path`) and recordings.

    `os.fspath` gives the whole URL, and `str` leaves out credentials. Methods that reach the
    network retry transient errors, and then raise OSError.
    """

    _text: str

    def __post_init__(self) -> None:
        if not files.is_url(self._text):
            raise ValueError("should be a path, or a URL of a protocol that fsspec knows")

    @classmethod
    def parse(cls, place: object) -> Self | None:
        """Return `place` as a Url, or None if it is a local path."""
        if isinstance(place, cls):
            return place
        text = place._text if isinstance(place, Url) else place
        return cls(str(text)) if files.is_url(text) else None

    def __fspath__(self) -> str:
        return self._text

    def __str__(self) -> str:
        return urls.without_credentials(self._text)

    def __repr__(self) -> str:
        return f"Url({str(self)!r})"

    def __truediv__(self, relative: str) -> "Url":
        """Append a relative path. The query stays, since a token may hold for a whole folder."""
        origin, path, query = urls.split(urls.join(self._text, relative))
        return Url(origin + posixpath.normpath(path or "/").rstrip("/") + query)

    @property
    def parent(self) -> "Url":
        """The folder that holds this file or folder."""
        return self / ".."

    @property
    def path(self) -> str:
        """The part after the host or the bucket, without the query."""
        path = urls.split(self._text).path
        return unquote(path) if urls.is_http(self._text) else path

    @property
    def name(self) -> str:
        """The last component of the path."""
        return posixpath.basename(self.path.rstrip("/"))

    def is_file(self) -> bool:
        """Ask the store whether this is a file."""
        return files.entry_of(self._text) is not None

    def listing(self) -> tuple[list[str], list[str]]:
        """Return the sorted names of this folder's subfolders, and those of its files."""
        entries = sorted(files.entries_in(self._text).items())
        folders = [name for name, entry in entries if entry is None]
        return folders, [name for name, entry in entries if entry is not None]

    def open(self) -> IO[bytes]:
        """Download the file and open the copy, which is deleted once it is closed."""
        with tempfile.NamedTemporaryFile(prefix="speechbuild-") as copy:
            files.download(self._text, copy.name)
            return open(copy.name, "rb")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        from_text = core_schema.no_info_after_validator_function(cls, core_schema.str_schema())
        return core_schema.json_or_python_schema(
            from_text,
            core_schema.no_info_plain_validator_function(
                lambda value: value if isinstance(value, cls) else cls(value)
            ),
            serialization=core_schema.plain_serializer_function_ser_schema(cls.__fspath__),
        )

    @classmethod
    def __get_pydantic_json_schema__(cls, *_: Any) -> dict[str, str]:
        return {"type": "string", "format": "uri"}


def open_binary(path: str | PathLike[str]) -> IO[bytes]:
    """Open a local file or a URL for reading."""
    url = Url.parse(path)
    if url:
        return url.open()
    return open(path, "rb")
