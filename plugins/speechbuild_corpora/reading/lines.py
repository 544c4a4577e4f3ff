"""Reads the lines of a corpus's text files, and gives a BadRow for each that is not text."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from os import PathLike
from typing import Annotated

from pydantic import AfterValidator

from speechbuild import BadRow, Origin, RecipeError, open_text

#: A Lhotse cut of an hour, with an alignment for every word, is a tenth of this.
MAX_LINE = 10_000_000
_UNDECODED = re.compile("[\udc80-\udcff]")
# Not a header's first column called #, nor a row whose file is #1.wav.
_COMMENT = re.compile(r"#( |#|[^\t|;,]*$)|```\w*[\s,;]*$")

StrPath = str | PathLike[str]
Line = tuple[Origin, str]


def _known_encoding(encoding: str | None) -> str | None:
    try:
        "".encode(codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        raise ValueError("should be one that Python knows, such as cp1252") from None
    return encoding


#: The type of a setting that names an encoding.
Encoding = Annotated[str | None, AfterValidator(_known_encoding)]


def read_lines(
    path: StrPath, encoding: str | None = None, *, keep_blank: bool = False
) -> Iterator[Line | BadRow]:
    """Yield each line, or a BadRow for one that does not decode."""
    with open_text(path, encoding) as file:
        for number, raw in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):
            # Files that were joined with `cat` have a mark at the start of each part.
            line = raw.removeprefix("\ufeff").rstrip("\n")
            if len(line) > MAX_LINE:
                raise too_long(Origin(path, number))
            cause = undecodable(line)
            if cause:
                yield BadRow(Origin(path, number), cause)
            elif keep_blank or line.strip():
                yield Origin(path, number), line


def is_comment(line: str) -> bool:
    """Tell whether a line of a list is a `#` comment, or the fence of a Markdown block."""
    return line.startswith(("#", "```")) and _COMMENT.match(line) is not None


def read_transcript(path: StrPath) -> str | BadRow:
    """Return the text of a file that is all one transcript, with its lines joined by spaces."""
    lines, length = [], 0
    for item in read_lines(path):
        if isinstance(item, BadRow):
            return item
        origin, line = item
        lines.append(line.strip())
        length += len(line)
        if length > MAX_LINE:
            raise too_long(origin)
    return " ".join(lines)


def undecodable(text: str) -> str | None:
    """Return why text from `open_text` is not valid, or None if it is."""
    if "\0" in text:
        return "it has a NUL byte, so it is not text; save the file as UTF-8"
    if text.isascii():
        return None
    bad = _UNDECODED.search(text)
    if bad:
        return f"the byte {ord(bad[0]) - 0xDC00:#x} is not UTF-8; save the file as UTF-8"
    return None


def too_long(origin: Origin) -> RecipeError:
    """Return the error for a row that is longer than MAX_LINE."""
    return file_error(origin, f"a row may have {MAX_LINE:,} characters at most")


def file_error(origin: Origin, cause: str) -> RecipeError:
    """Return the error for a file that cannot be read past `origin`."""
    return RecipeError(f"{origin.file}:{origin.line}: {cause}")
