"""The recordings that noise and impulse responses are drawn from: a folder's, or a dataset's.

Each draw decodes only the stretch that it needs and keeps nothing. So memory does not grow with
the folder, and a draw does not depend on what a worker has read before.
"""

import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from pydantic import InstanceOf, WithJsonSchema

from speechbuild import Audio, DatasetReader, Drop, Url, stated_duration
from speechbuild_augment.levels import Samples
from speechbuild_augment.stretches import (
    Layout,
    find_layout,
    read_file,
    read_pcm,
    read_with_libsndfile,
)

if TYPE_CHECKING:
    from numpy.random import Generator

#: A path, the URL of a dataset, or a dataset that is open.
Place = Annotated[
    Path | str | InstanceOf[DatasetReader], WithJsonSchema({"type": "string", "format": "path"})
]

_EXTENSIONS = (
    *(".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".webm", ".mka", ".mp4"),
    *(".sph", ".aif", ".aiff", ".au", ".caf", ".w64", ".rf64"),
)
#: Enough that a folder with one usable file in fifty does not fail by chance.
_MOST_DRAWS = 2000


class Sound(NamedTuple):
    """One recording that was drawn."""

    number: int
    #: A file's path, or a clip's id.
    name: str
    duration: float
    #: A clip's key in its dataset.
    key: str | None = None
    layout: Layout | None = None


class Sounds:
    """Recordings to draw from. It holds no open file, so loader workers can share it."""

    #: The folder or the dataset, for messages.
    place: str

    def __len__(self) -> int:
        raise NotImplementedError

    def draw(self, random: "Generator") -> Iterator[Sound]:
        """Yield random recordings, each as likely as any other, until the caller takes one."""
        for _ in range(_MOST_DRAWS):
            yield self._describe(int(random.integers(len(self))))

    def read(
        self, sound: Sound, start: float, seconds: float, rate: int, random: "Generator"
    ) -> Samples | None:
        """Return up to `seconds` of one channel at `rate`, or warn of damage and return None."""
        try:
            audio = self._decode(sound, start, seconds, random)
        except Drop as drop:
            warnings.warn(f"augment: skipping {sound.name}: {drop.reason}", stacklevel=1)
            return None
        if not len(audio.samples):
            return None
        return audio.resampled(rate).samples

    def _describe(self, number: int) -> Sound:
        raise NotImplementedError

    def _decode(self, sound: Sound, start: float, seconds: float, random: "Generator") -> Audio:
        raise NotImplementedError


def open_sounds(place: Place, needed_by: str) -> Sounds:
    """Return the recordings of a dataset, a folder or a file. Raise ValueError if it has none."""
    if isinstance(place, DatasetReader):
        return _Clips(place, needed_by)
    if Url.parse(os.fspath(place)):
        return _Clips(DatasetReader(place), needed_by)
    path = Path(place).expanduser().absolute()
    if not place or not path.exists():
        raise ValueError(f"{needed_by}: {os.fspath(place)!r} does not exist")
    if (path / "dataset.json").exists() and (path / "index.parquet").exists():
        return _Clips(DatasetReader(path), needed_by)
    return _Files(path, needed_by)


class _Files(Sounds):
    """The audio files under a folder, in an order that is the same on every machine."""

    def __init__(self, path: Path, needed_by: str) -> None:
        self.place = str(path)
        self._sounds: list[Sound] = []
        broken = []
        for file in [self.place] if path.is_file() else _list_audio(path):
            duration, layout = _read_header(file)
            if duration:
                self._sounds.append(Sound(len(self._sounds), file, duration, layout=layout))
            else:
                broken.append(file)
        if not self._sounds:
            raise ValueError(f"{needed_by}: {path} has no audio that can be read")
        if broken:
            warnings.warn(
                f"{needed_by}: skipping {len(broken):,} of the files in {path}, which are empty or "
                f"cannot be read. The first is {broken[0]}.",
                stacklevel=1,
            )

    def __len__(self) -> int:
        return len(self._sounds)

    def _describe(self, number: int) -> Sound:
        return self._sounds[number]

    def _decode(self, sound: Sound, start: float, seconds: float, random: "Generator") -> Audio:
        if sound.layout:
            return read_pcm(sound.name, sound.layout, start, seconds, random)
        return read_file(sound.name, start, seconds, random)


class _Clips(Sounds):
    """The clips of a dataset that are not held out."""

    def __init__(self, dataset: DatasetReader, needed_by: str) -> None:
        import pyarrow.compute as pc

        dataset.require_fields(["audio"], needed_by)
        self.place = str(dataset.path)
        self._dataset = dataset
        self._rows = np.flatnonzero(pc.starts_with(dataset.index["split"], "train"))
        if not len(self._rows):
            raise ValueError(f"{needed_by}: the clips of {self.place} are all held out")

    def __len__(self) -> int:
        return len(self._rows)

    def _describe(self, number: int) -> Sound:
        index, row = self._dataset.index, int(self._rows[number])
        return Sound(row, *(index[name][row].as_py() for name in ("id", "duration", "key")))

    def _decode(self, sound: Sound, start: float, seconds: float, random: "Generator") -> Audio:
        flac = self._dataset.read(sound.number, ["audio"], decode_audio=False)["audio"]
        return read_with_libsndfile(io.BytesIO(flac), start, seconds, random)


def _list_audio(root: Path) -> Iterator[str]:
    """Yield the audio files at any depth, but none that is hidden."""
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real_folder = os.path.realpath(folder)
        if ".speechbuild-export.json" in names:
            raise ValueError(
                f"augment: {folder} is an export, and may have held-out clips. Give its dataset."
            )
        if real_folder in visited:
            subfolders.clear()
            continue
        visited.add(real_folder)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(_EXTENSIONS) and not name.startswith("."):
                yield os.path.join(folder, name)


def _read_header(file: str) -> tuple[float | None, Layout | None]:
    """Return a file's duration, if it can be read, and its layout, if it is 16-bit WAV."""
    try:
        with open(file, "rb") as stream:
            layout = find_layout(stream)
            if layout and layout.frames:
                return layout.frames / layout.rate, layout
            stream.seek(0)
            return stated_duration(stream), None
    except OSError:
        return None, None
