"""One clip of an export: the name of its file, and its audio at the trainer's rate."""

import io
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from speechbuild import Audio

_LONGEST_NAME = 80
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FULL_SCALE = 32768


@dataclass(slots=True)
class Clip:
    """A sample as it is exported."""

    #: The name of its file, without the folder and the extension.
    name: str
    #: The path of its file within the export.
    path: str
    sample_rate: int
    #: The number of samples in its file.
    length: int
    #: The digest of its audio in the dataset.
    digest: str
    #: Its scalar fields, as the dataset has them.
    fields: dict[str, Any]
    #: Its text as the list will have it.
    text: str

    @property
    def duration(self) -> float:
        """The seconds in its file."""
        return self.length / self.sample_rate

    @property
    def speaker(self) -> str:
        """Its speaker's name, which is empty if it has none."""
        return str(self.fields["speaker"] or "")


def name_files(keys: list[str], ids: list[str]) -> dict[str, str]:
    """Return a file name for each key: its id in ASCII letters, digits, `-` and `_`.

    A name that is empty, or equals another in any letter case, gets `__KEY`. No other name has two
    underscores in a row, so all the names differ.
    """
    names = list(map(_plain, ids))
    counts = Counter(name.lower() for name in names)
    chosen = {}
    for key, name in zip(keys, names, strict=True):
        if not name or counts[name.lower()] > 1 or _WINDOWS_DEVICE.fullmatch(name):
            name = f"{name or 'clip'}__{key}"
        chosen[key] = name
    return chosen


def _plain(clip_id: str) -> str:
    letters = unicodedata.normalize("NFKD", clip_id)
    unaccented = "".join(each for each in letters if not unicodedata.combining(each))
    return re.sub(r"[^A-Za-z0-9-]+", "_", unaccented)[-_LONGEST_NAME:].strip("_-")


def one_line(text: str) -> str:
    """Return a text with one plain space for each run of spaces, line breaks and controls."""
    return " ".join(_CONTROL.sub(" ", text).split())


def convert(flac: bytes, sample_rate: int, extension: str) -> bytes:
    """Return a 16-bit file at this rate. Audio that would overshoot full scale is scaled down."""
    import soundfile

    audio = Audio(*soundfile.read(io.BytesIO(flac), dtype="float32"))
    scaled = audio.resampled(sample_rate).samples * _FULL_SCALE
    excess = max(1, scaled.max() / (_FULL_SCALE - 1), -scaled.min() / _FULL_SCALE)
    file = io.BytesIO()
    soundfile.write(file, np.rint(scaled / excess).astype(np.int16), sample_rate, format=extension)
    return file.getvalue()
