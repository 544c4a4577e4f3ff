"""Keeps timed words right, when later steps cut a clip, or change its speed or its text.

This happens outside the cache, so a corrected word does not make `trim` run again.
"""

import math
from typing import Any

import msgspec

from speechbuild.cache.records import Output
from speechbuild.errors import BuildError
from speechbuild.sources.corrections import relabelled_words
from speechbuild.sources.rows import Row, Times, seconds_of

# Resampling changes a clip's length by less than this.
_SLACK_SECONDS = 0.01


def check_times(field: str, value: Any) -> None:
    """Raise BuildError unless a timed field is None or a list of `[label, start, end]`."""
    try:
        msgspec.convert(value, Times | None)
    except msgspec.ValidationError as error:
        raise BuildError(f"{field!r} should be a list of [label, start, end]: {error}") from None


def updated_times(row: Row, output: Output) -> dict[str, Any]:
    """Return the timed fields of a row that a step's output changes, with their new values."""
    fields = _moved_times(row, output)
    words = fields.get("words", row.scalars.get("words"))
    if words and "words" in row.timed and _replaces_text(row, output):
        fields["words"] = relabelled_words(words, output.scalars["text"])
    return fields


def _replaces_text(row: Row, output: Output) -> bool:
    """Tell whether a step gave a row other words. A step that writes `raw_text` only cleans."""
    old = row.scalars.get("text")
    return bool(old) and output.scalars.get("text", old) != old and "raw_text" not in output.scalars


def _moved_times(row: Row, output: Output) -> dict[str, Any]:
    """Return the timed fields of a row that a step's output moves, with their new times."""
    names = [name for name in row.timed if name not in output.scalars and row.scalars.get(name)]
    if not names:
        return {}
    start, speed, length = 0.0, 1.0, math.inf
    if output.cut:
        start, length = output.cut[0] - row.span.offset, output.cut[1] or math.inf
    elif "audio" in output.blobs:
        length = seconds_of(output.blobs["audio"])
        if output.timing:
            start, speed = output.timing
        elif "audio" in row.blobs and abs(length - row.duration) > _SLACK_SECONDS:
            raise BuildError(
                f"it changed the audio of {row.id!r} from {row.duration:.3f} to {length:.3f} s, "
                f"which would leave the times in {names[0]!r} wrong. It should give the `start` or "
                "`speed` of the Audio that it returns."
            )
    else:
        return {}

    def move(seconds: float) -> float:
        return min(max(0.0, round((seconds - start) / speed, 3)), length)

    def stays(first: float, last: float) -> bool:
        """Tell whether a word is in this piece. Trimming a clip takes no word from its text."""
        return not output.cut or start <= (first + last) / 2 <= start + length

    return {
        name: [[word, move(a), move(b)] for word, a, b in row.scalars[name] if stays(a, b)]
        for name in names
    }
