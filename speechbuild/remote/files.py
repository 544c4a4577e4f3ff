"""Reads, writes and lists remote files. Every call is retried, and none is cached."""

import errno
import os
import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

from speechbuild.errors import RecipeError
from speechbuild.remote import urls
from speechbuild.remote.retries import with_retries
from speechbuild.remote.urls import is_http as is_http

T = TypeVar("T")

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://")
# The metadata keys that change when a file does, the most reliable first.
_VERSIONS = (
    *(("ETag",), ("etag",), ("Content-MD5",), ("Last-Modified",)),
    *(("mtime", "created"), ("mtime",), ("LastModified",), ("last_modified",), ("created",)),
)


class Entry(NamedTuple):
    """A remote file's size and version."""

    size: int
    #: The ETag, or else the modification time. None if the store gives neither.
    version: str | None


def is_url(text: object) -> bool:
    """Tell whether this is a URL of a protocol that fsspec knows. A chain of protocols is not."""
    if not isinstance(text, str) or "://" not in text or urls.is_chain(text):
        return False
    found = _SCHEME.match(text)
    return found is not None and _is_known(found[1])


def entry_of(url: str) -> Entry | None:
    """Return a file's size and version, or None if there is no such file."""
    with suppress(FileNotFoundError):
        info = _call(url, lambda system, path: system.info(path))
        return _entry(info) if info["type"] == "file" else None
    return None


def entries_in(url: str) -> dict[str, Entry | None]:
    """Return the entries of a folder by name, with None for each subfolder."""
    if is_http(url):
        raise RecipeError(
            f"{urls.without_credentials(url)} cannot be listed, as HTTP has no folders. "
            "Name each file."
        )
    entries: dict[str, Entry | None] = {}
    own_path, infos = _call(url, lambda system, path: (path, system.ls(path, detail=True)))
    for info in infos:
        folder, name = posixpath.split(info["name"].strip("/"))
        # A store may list a marker for the folder itself, or a file of its name.
        if folder != own_path.strip("/"):
            continue
        if info["type"] == "directory":
            entries.setdefault(name, None)
        else:
            entries[name] = _entry(info)
    return entries


def read(url: str) -> bytes:
    """Return a file's content."""
    return bytes(_call(url, lambda system, path: system.cat_file(path)))


def read_range(url: str, offset: int, length: int) -> bytes:
    """Return `length` bytes of a file, or fewer where the file ends."""
    # HTTP cannot express an empty range. S3 answers the attempt with an error or the whole file.
    if length == 0:
        return b""
    end = offset + length
    return bytes(_call(url, lambda system, path: system.cat_file(path, start=offset, end=end)))


def download(url: str, file: str) -> None:
    """Copy a remote file to a local one."""
    _call(url, lambda system, path: system.get_file(path, file))


def write(url: str, content: bytes) -> None:
    """Create or replace a remote file."""
    try:
        _create(url, lambda system, path: system.pipe_file(path, content))
    except FileNotFoundError:
        if _has_folders(url):
            raise
        # An object store has no folders, so only the bucket can be missing.
        bucket = urls.split(urls.without_credentials(url)).origin
        raise FileNotFoundError(errno.ENOENT, "No such bucket", bucket) from None


def upload(file: os.PathLike[str], url: str) -> None:
    """Copy a local file to a remote one."""
    _create(url, lambda system, path: system.put_file(os.fspath(file), path))


def copy(source: str, url: str) -> None:
    """Copy a file within its store."""
    _create(url, lambda system, path: system.cp_file(system._strip_protocol(source), path))


def remove(url: str) -> None:
    """Remove a file, if it is there."""
    with suppress(FileNotFoundError):
        _call(url, lambda system, path: system.rm_file(path))


def _create(url: str, call: Callable[[Any, str], None]) -> None:
    # On an object store, `makedirs` would create a bucket.
    if _has_folders(url):
        _call(url, lambda system, path: system.makedirs(posixpath.dirname(path), exist_ok=True))
    _call(url, call)


def _has_folders(url: str) -> bool:
    return _call(url, lambda system, _: not system.async_impl)


def _call(url: str, call: Callable[[Any, str], T]) -> T:
    """Call a function with the URL's file system, and the URL's path in that file system."""
    # A build of local files does not wait for fsspec to be imported.
    from speechbuild.remote.filesystems import filesystem_for

    return with_retries(url, lambda: call(*filesystem_for(url)))


def _entry(info: dict[str, Any]) -> Entry:
    size = info.get("size") or 0
    for keys in _VERSIONS:
        if all(map(info.get, keys)):
            version = " ".join(str(info[key]).strip('"') for key in keys)
            return Entry(size, version or None)
    return Entry(size, None)


@cache
def _is_known(scheme: str) -> bool:
    import fsspec

    return scheme in fsspec.available_protocols() or scheme in fsspec.registry
