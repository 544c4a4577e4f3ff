"""Reads a text file as people save it: with a byte-order mark, in UTF-16, with any line ends."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from speechbuild import BadRow, Origin, RecipeError

_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(path: Path) -> Iterator[tuple[Origin, str] | BadRow]:
    """Yield each line that is not blank, or a BadRow for one that is not UTF-8."""
    with open(path, "rb") as binary:
        wide = binary.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    number = 0
    with open(path, encoding="utf-16" if wide else "utf-8", errors="surrogateescape") as file:
        try:
            for number, raw in enumerate(file, 1):
                # Files that were joined with `cat` have a mark at the start of each part.
                line = raw.removeprefix("\ufeff").rstrip("\n")
                if not line.isascii() and (bad := _UNDECODED.search(line)):
                    detail = (
                        f"the byte {ord(bad[0]) - 0xDC00:#x} is not UTF-8; save the file as UTF-8"
                    )
                    yield BadRow(Origin(path, number), detail)
                elif line.strip():
                    yield Origin(path, number), line
        except UnicodeError as error:
            raise RecipeError(f"{path}: not valid UTF-16 after line {number}: {error}") from None
