"""Reads audio from Kaldi's archives. kaldiio would also unpickle what an archive holds."""

import io
import os
from typing import IO

from speechbuild import Drop
from speechbuild_corpora.reading.lines import StrPath


def open_in_ark(path: StrPath, offset: int) -> IO[bytes]:
    """Open the audio file that begins at an offset. Raise Drop if something else is there."""
    with open(path, "rb") as archive:
        left = os.fstat(archive.fileno()).st_size - offset
        if left <= 0:
            return io.BytesIO()
        archive.seek(offset)
        head = archive.read(8)
        if head.startswith(b"RIFF"):
            size = len(head) + int.from_bytes(head[4:], "little")
            archive.seek(offset)
        elif head.startswith(b"AUDIO"):
            # kaldiio writes the width of the size in a byte, then the size, and then the file.
            archive.seek(offset + len(b"AUDIO") + 1)
            size = int.from_bytes(archive.read(int.from_bytes(head[5:6])), "little")
        else:
            cause = f"the archive has {head!r} at byte {offset}: neither WAV nor kaldiio's AUDIO"
            raise Drop("unreadable_audio", cause, faulty=True)
        return io.BytesIO(archive.read(min(size, left)))
