"""Reads text files as people save them: with a byte-order mark, in UTF-16, with any line ends."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

from speechbuild.api.url import open_binary
from speechbuild.errors import RecipeError

_GZIP_MAGIC = b"\x1f\x8b"


def read_text(path: str | PathLike[str], encoding: str | None = None) -> str:
    """Return the text of a small local file, such as a list that a step's setting names.

    By default the file is UTF-8, or UTF-16 if it has that byte-order mark. The mark is removed, and
    every line end becomes a newline. If the file cannot be read or decoded, this raises a
    ValueError that names the file and the line, which in `prepare` refuses the recipe.
    """
    try:
        content = Path(path).read_bytes()
        text = content.decode(encoding or _detect_encoding(content))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def open_text(path: str | PathLike[str], encoding: str | None = None) -> Iterator[IO[str]]:
    """Open a source's list of rows as a text stream. It may be gzipped, or at a URL.

    Encodings and line ends are as for `read_text`. A byte that is not UTF-8 arrives as a lone
    surrogate (U+DC80 to U+DCFF), so that a source can give a `BadRow` for that line and go on.
    Damage that spoils the rest of the file raises RecipeError.
    """
    with ExitStack() as stack:
        binary: Any = stack.enter_context(open_binary(path))
        if binary.peek(2).startswith(_GZIP_MAGIC):
            binary = stack.enter_context(gzip.open(binary))
        try:
            encoding = encoding or _detect_encoding(binary.peek(2))
            yield io.TextIOWrapper(binary, encoding, "surrogateescape")
        except UnicodeError as error:
            raise RecipeError(f"{path}: {error}") from None
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise RecipeError(f"{path}: its compression is damaged or cut short: {error}") from None


def _detect_encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig"
