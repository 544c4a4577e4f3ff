"""Reads the lines of a corpus's text files, and gives a BadRow for each that is not text."""

import re
from collections.abc import Iterator
from functools import partial
from os import PathLike

from speechbuild import BadRow, Origin, RecipeError, open_text

#: A Lhotse cut of an hour, with an alignment for every word, is a tenth of this.
MAX_LINE = 10_000_000
_UNDECODED = re.compile("[\udc80-\udcff]")

StrPath = str | PathLike[str]
Line = tuple[Origin, str]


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
            if cause := undecodable(line):
                yield BadRow(Origin(path, number), cause)
            elif keep_blank or line.strip():
                yield Origin(path, number), line


def read_transcript(path: StrPath) -> str | BadRow:
    """A file that is all one transcript. Its lines are joined by spaces."""
    lines, length = [], 0
    for item in read_lines(path):
        if isinstance(item, BadRow):
            return item
        lines.append(item[1].strip())
        if (length := length + len(item[1])) > MAX_LINE:
            raise too_long(item[0])
    return " ".join(lines)


def undecodable(text: str) -> str | None:
    if "\0" in text:
        return "it has a NUL byte, so it is not text; save the file as UTF-8"
    if not text.isascii() and (bad := _UNDECODED.search(text)):
        return f"the byte {ord(bad[0]) - 0xDC00:#x} is not UTF-8; save the file as UTF-8"
    return None


def too_long(origin: Origin) -> RecipeError:
    return refusal(origin, f"a row may have {MAX_LINE:,} characters at most")


def refusal(origin: Origin, cause: str) -> RecipeError:
    """For a file that cannot be read any further."""
    return RecipeError(f"{origin.file}:{origin.line}: {cause}")
