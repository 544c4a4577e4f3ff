"""Reads lists that only single clips out, such as those that a publisher holds out."""

import re

from speechbuild import Origin, open_text
from speechbuild_corpora.reading.files import is_audio
from speechbuild_corpora.reading.lines import StrPath

_BETWEEN = re.compile(r"""[\s,;|"'\ufeff]+""")


def mentioned_audio(path: StrPath) -> dict[str, Origin]:
    """Return each path of audio in a file, with its first line. The paths must have no spaces.

    No row is parsed, so no stray quote mark or byte elsewhere in a row can hide its clip.
    """
    found: dict[str, Origin] = {}
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            for word in filter(is_audio, _BETWEEN.split(line)):
                found.setdefault(word.replace("\\", "/"), Origin(path, number))
    return found
