"""Reads text files as people save them. All bytes of a corpus become text here."""

import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from gzip import BadGzipFile
from lzma import LZMAError
from os import PathLike
from typing import IO, Any
from zipfile import BadZipFile

from speechbuild.api.url import Url, open_binary
from speechbuild.errors import RecipeError

_UNDECODED = re.compile("[\udc80-\udcff]")
_opened: ContextVar[set[str] | None] = ContextVar("opened", default=None)


def read_text(path: str | PathLike[str], encoding: str | None = None) -> str:
    """Return the text of a small file, such as a list that a step's setting names.

    The file is read as by `open_text`. If it cannot be read or decoded, this raises a ValueError
    that names the file and the line, which in `prepare` refuses the recipe.
    """
    try:
        with open_text(path, encoding) as file:
            text = file.read()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except RecipeError as error:
        raise ValueError(str(error)) from None
    bad = _UNDECODED.search(text)
    if bad:
        line = text.count("\n", 0, bad.start()) + 1
        raise ValueError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8")
    return text


@contextmanager
def open_text(path: str | PathLike[str], encoding: str | None = None) -> Iterator[IO[str]]:
    """Open a source's list of rows as a text stream. It may be at a URL, or be a `.gz`.

    By default the file is UTF-8 or UTF-16. A byte-order mark is removed, and every line end becomes
    a newline. A byte that is not UTF-8 arrives as a lone surrogate (U+DC80 to U+DCFF), so that a
    source can give a `BadRow` for that line and go on. Damage that spoils the rest of the file
    raises RecipeError.
    """
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    opened = _opened.get()
    if opened is not None:
        opened.add(os.path.abspath(path))
    url = Url.parse(path)
    decompressed = compr[infer_compression(url.name if url else os.fspath(path))]
    try:
        with open_binary(path) as raw, decompressed(raw, mode="rb") as binary:
            yield _decoded(binary, encoding)
    except UnicodeError as error:
        raise RecipeError(f"{path}: {error}") from None
    except (BadGzipFile, BadZipFile, EOFError, LZMAError, zlib.error) as error:
        raise RecipeError(f"{path}: its compression is damaged or cut short: {error}") from None


def decode_text(content: bytes) -> str:
    """Return the text of a file that is held in memory, such as a tar's member.

    It is decoded as by `open_text`, but a byte that is not UTF-8 raises ValueError.
    """
    text = _decoded(io.BufferedReader(io.BytesIO(content)), None).read()
    bad = _UNDECODED.search(text)
    if bad:
        raise ValueError(f"the byte {ord(bad[0]) - 0xDC00:#x} is not UTF-8")
    return text


def _decoded(binary: Any, encoding: str | None) -> IO[str]:
    encoding = encoding or json.detect_encoding(binary.peek(4)[:4])
    return io.TextIOWrapper(binary, encoding, "surrogateescape")


@contextmanager
def noting_opened_files() -> Iterator[set[str]]:
    """Give a set that gains the absolute path of each file that `open_text` opens."""
    opened: set[str] = set()
    token = _opened.set(opened)
    try:
        yield opened
    finally:
        _opened.reset(token)
