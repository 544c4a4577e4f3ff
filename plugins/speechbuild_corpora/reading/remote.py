"""Finds the files of a corpus that is at a URL."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cached_property
from typing import IO, Any

from braceexpand import braceexpand

from speechbuild import RecipeError, Url

#: A function that works like `map`.
Mapper = Callable[..., Iterator[Any]]

_THREADS = 16


class CachedUrl(Url):
    """The URL of a file that is opened several times and downloaded once."""

    def open(self) -> IO[bytes]:
        """Open the local copy, downloading it first if need be."""
        return open(self._copy.name, "rb")

    @cached_property
    def _copy(self) -> IO[bytes]:
        copy = tempfile.NamedTemporaryFile(prefix="speechbuild-")  # noqa: SIM115
        with super().open() as original:
            shutil.copyfileobj(original, copy)
        copy.flush()
        return copy


class FileChecker:
    """Tells whether files exist, with one request for each remote folder."""

    def __init__(self) -> None:
        self._names: dict[Url, set[str] | None] = {}

    def is_file(self, place: str) -> bool:
        """Tell whether a path or a URL is that of a file."""
        url = Url.parse(place)
        if url is None:
            return os.path.isfile(place)
        folder = url.parent
        if folder not in self._names:
            self._names[folder] = None
            with suppress(RecipeError, FileNotFoundError, PermissionError):
                self._names[folder] = set(folder.listing()[1])
        names = self._names[folder]
        if names is None:
            return url.is_file()
        return url.name in names


def relative(url: Url, root: str | Url) -> str:
    """Return a URL's path under the root, or else its host or bucket and its whole path."""
    if isinstance(root, Url):
        return _name(url).removeprefix(f"{_name(root)}/")
    return _name(url)


def walk(top: Url, hidden: tuple[str, ...], depth: int = 0) -> Iterator[tuple[str, list[str]]]:
    """Yield each remote folder with its files' names. Built datasets below `top` are skipped."""
    folders, files = top.listing()
    if not (depth and ".speechbuild" in folders):
        yield os.fspath(top).rstrip("/"), [name for name in files if not name.startswith(hidden)]
        for name in folders:
            if not name.startswith(hidden):
                yield from walk(top / name, hidden, depth + 1)


def expand(url: Url) -> list[Url]:
    """Return the files that a pattern means."""
    if "*" in url.path:
        parts = url.path.strip("/").split("/")
        parts = parts[next(at for at, part in enumerate(parts) if "*" in part) :]
        found = _matching(url / "/".join([".."] * len(parts)), parts)
        matches = sorted(found, key=lambda each: each.path.split("/"))
        if matches:
            return matches
        raise RecipeError(f"no file matches {url}")
    if re.search(r"\{\d+\.\.\d+\}", url.name):
        return [url.parent / name for name in braceexpand(url.name)]
    return [url]


@contextmanager
def mapping_for(root: str | Url) -> Iterator[Mapper]:
    """Give a `map` for reading files under a root. It uses threads if the root is remote."""
    threads = ThreadPoolExecutor(_THREADS)
    try:
        yield threads.map if isinstance(root, Url) else map
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def _name(url: Url) -> str:
    return (str(url).split("/")[2] + url.path).strip("/")


def _matching(folder: Url, parts: Sequence[str]) -> Iterator[Url]:
    folders, files = ([name for name in each if name[0] != "."] for each in folder.listing())
    if parts[0] == "**":
        for name in folders:
            yield from _matching(folder / name, parts)
        parts = parts[1:] or ["*"]
    pattern = re.sub(r"[?\[]", lambda found: f"[{found[0]}]", parts[0])
    if len(parts) == 1:
        yield from (folder / name for name in files if fnmatchcase(name, pattern))
        return
    for name in folders:
        if fnmatchcase(name, pattern):
            yield from _matching(folder / name, parts[1:])
