"""Tells a recording from its lossy copies, which score the same to within the scores' noise."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from speechbuild import Recording, Step

#: How libsndfile's names of the lossless encodings begin. It calls FLAC's samples PCM too.
_LOSSLESS = ("PCM", "FLOAT", "DOUBLE", "ALAC")


class Format(Step):
    """Whether a clip's file is in a lossless format, by its header."""

    name = "format"
    version = 1
    optional_reads = ("recording",)
    writes = ("_dedupe_is_lossless",)

    def process_batch(self, recording: list[Recording | None]) -> Iterator[dict[str, Any]]:
        """Yield the answer for each clip, and open a file once for all its spans."""
        for _, spans in groupby(recording, lambda each: each and (each.digest or each)):
            first, *others = spans
            answer = {"_dedupe_is_lossless": first is not None and _is_lossless(first)}
            yield from [answer] * (1 + len(others))


def _is_lossless(recording: Recording) -> bool:
    import soundfile

    with recording.open() as stream, suppress(soundfile.LibsndfileError):
        # libmpg123 prints warnings of its own about many an MP3.
        if stream.read(4).startswith((b"ID3", b"\xff")):
            return False
        stream.seek(0)
        return bool(soundfile.info(stream).subtype.startswith(_LOSSLESS))
    return False
