"""Reads the start of a sample, so that an hour of audio costs what a sentence does."""

import io
import mmap
from pathlib import Path
from typing import Any

import soundfile
from numpy.typing import NDArray

from speechbuild.audio import Audio
from speechbuild.dataset import format
from speechbuild.dataset.shard_files import file_of
from speechbuild.digests import digest_bytes, digest_of

SECONDS = 20
# More than those seconds take at 48 kHz, even if they do not compress.
_MAX_BYTES, _MAX_SAMPLES = 2_200_000, 48_000 * SECONDS


class Clip:
    """The first seconds of the sample that a row of the index points at."""

    def __init__(self, folder: Path, fields: dict[str, Any], row: dict[str, Any]) -> None:
        self.row, self._fields = row, fields
        self._shards = folder / format.SHARDS
        self.text: str = row["text"]
        self._members = {each["name"]: each for each in row["members"]}
        self.seconds = min(row["duration"], SECONDS, _MAX_SAMPLES / row["sample_rate"])

    def digest(self, *members: str) -> str:
        """Return a digest of the first bytes of these members."""
        present = (name for name in members if name in self._members)
        return digest_of([digest_bytes(bytes(self._view(name)[:_MAX_BYTES])) for name in present])

    def audio(self) -> Audio | None:
        """Return the clip's audio, or None if the audio does not ship."""
        if "flac" not in self._members:
            return None
        start = io.BytesIO(self._view("flac")[:_MAX_BYTES])
        frames = round(self.seconds * self.row["sample_rate"])
        return Audio(*soundfile.read(start, frames, dtype="float32"))

    def array(self, field: str) -> NDArray[Any] | None:
        """Return the clip's part of an array with time first, or None if it cannot be shown."""
        part = self.stored_array(field)
        if part is None or part.dtype.kind == "c" or self._fields[field]["time_axis"] is None:
            return None
        return part.swapaxes(0, self._fields[field]["time_axis"])

    def stored_array(self, field: str) -> NDArray[Any] | None:
        """Return the clip's part of an array with its axes as stored, or None if it has none."""
        if f"{field}.npy" not in self._members:
            return None
        whole = format.view_array(self._view(f"{field}.npy"))
        axis = self._fields[field]["time_axis"]
        if axis is None:
            return whole.copy()
        length = round(whole.shape[axis] * self.seconds / self.row["duration"])
        return whole.swapaxes(0, axis)[:length].swapaxes(0, axis).copy()

    def _view(self, name: str) -> memoryview:
        offset, size = (self._members[name][key] for key in ("offset", "size"))
        with open(self._shards / Path(file_of(self.row["shard"], name)).name, "rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return memoryview(mapped)[offset : offset + size]


class DroppedClip:
    """The first seconds of a clip that does not ship, given the start of its FLAC file."""

    def __init__(self, text: str, flac: bytes) -> None:
        self.text, self._flac = text, flac

    def digest(self, *_members: str) -> str:
        """Return the digest that the clip's audio had while it shipped."""
        return digest_of([digest_bytes(self._flac[:_MAX_BYTES])])

    def audio(self) -> Audio:
        with soundfile.SoundFile(io.BytesIO(self._flac)) as file:
            frames = min(SECONDS * file.samplerate, _MAX_SAMPLES)
            return Audio(file.read(frames, dtype="float32"), file.samplerate)
