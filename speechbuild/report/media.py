"""A clip's level, sound and picture, each made once for its content."""

import base64
import io
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from speechbuild.audio import Audio
from speechbuild.cache import files
from speechbuild.dataset import format
from speechbuild.report.clips import Clip, DroppedClip

C = TypeVar("C", bound=Clip | DroppedClip)

#: The ends of a spectrogram's logarithmic axis.
LOWEST_HZ, HIGHEST_HZ = 50, 8000
#: Shown where the audio does not ship.
SPECTRA = ("log_mel", "fbank")
# Raise it when the media change.
_VERSION = 1
_THREADS = 4
_WIDTH, _HEIGHT, _WINDOW, _RANGE_DB = 1000, 180, 640, 70
# In samples. Windows that are closer give the same picture.
_LEAST_HOP = _WINDOW // 8
# So many columns' spectra stay in the processor's cache.
_COLUMNS_AT_ONCE = 50
# From quiet to loud. They leave bright orange to the pitch.
_COLOURS = np.array([(8, 12, 28), (24, 48, 96), (40, 112, 152), (128, 196, 204), (244, 250, 248)])


class Media:
    """A cache of the clips' media. Call `save` at the end, which keeps what this report used."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / format.MEDIA
        self._known = files.load_if_sound(self._file, dict[str, Any]) or {}
        self._used: dict[str, Any] = {}

    def prepare(self, measured: list[Clip], played: list[Clip]) -> None:
        """Make the clips' media in threads, since the codecs release the GIL."""
        with ThreadPoolExecutor(_THREADS) as pool:
            jobs = (self.sound, played), (self.picture, played), (self.level, measured)
            for results in [pool.map(make, clips) for make, clips in jobs]:
                list(results)

    def level(self, clip: Clip) -> float | None:
        """Return the clip's root mean square, in dB under full scale."""
        level: float | None = self._cached(_level, clip, "flac")
        return level

    def sound(self, clip: Clip | DroppedClip) -> str | None:
        """Return the clip as a data URL of an MP3."""
        sound: str | None = self._cached(_sound, clip, "flac")
        return sound

    def picture(self, clip: Clip) -> str | None:
        """Return the clip's spectrogram as a data URL of a JPEG."""
        picture: str | None = self._cached(_picture, clip, "flac", *(f"{x}.npy" for x in SPECTRA))
        return picture

    def kept_reconstruction(self, key: str) -> str | None:
        """Return the data URL that an earlier report kept under this key, if it kept one."""
        key = f"reconstruction {_VERSION} {key}"
        if key in self._known:
            self._used[key] = self._known[key]
        return self._used.get(key)

    def keep_reconstruction(self, key: str, audio: Audio) -> str:
        """Return decoded audio as a data URL of an MP3, and keep that for later reports."""
        sound = self._used[f"reconstruction {_VERSION} {key}"] = _mp3(audio)
        return sound

    def save(self) -> None:
        """Write the media that were used, if they differ from those that were kept."""
        # A copy of a dataset has no such folder, and may be read-only.
        if self._used != self._known and self._file.parent.is_dir():
            with suppress(OSError):
                files.save(self._file, self._used)

    def _cached(self, make: Callable[[C], Any], clip: C, *members: str) -> Any:
        key = f"{make.__name__} {_VERSION} {clip.digest(*members)}"
        if key not in self._used:
            self._used[key] = self._known[key] if key in self._known else make(clip)
        return self._used[key]


def _level(clip: Clip) -> float | None:
    audio = clip.audio()
    if audio is None:
        return None
    return float(10 * np.log10(np.square(audio.samples, dtype=np.float64).mean() + 1e-10))


def _sound(clip: Clip | DroppedClip) -> str | None:
    audio = clip.audio()
    if audio is None:
        return None
    return _mp3(audio)


def _mp3(audio: Audio) -> str:
    samples = np.nan_to_num(audio.resampled(24000).samples)
    file = io.BytesIO()
    soundfile.write(file, samples.clip(-1, 1), 24000, format="MP3")
    return _data_url("audio/mpeg", file.getvalue())


def _picture(clip: Clip) -> str | None:
    audio = clip.audio()
    if audio:
        return _data_url("image/jpeg", spectrogram_jpeg(audio))
    arrays = (each for each in map(clip.array, SPECTRA) if each is not None)
    frames = next((each for each in arrays if each.ndim == 2 and each.size), None)
    if frames is None:
        return None
    frames = np.nan_to_num(frames.astype(np.float64), posinf=0, neginf=0)
    low, high = np.percentile(frames, (5, 100))
    return _data_url("image/jpeg", _jpeg((frames - low) / ((high - low) or 1)))


def spectrogram_jpeg(audio: Audio) -> bytes:
    """Return a picture of a clip's spectrogram, from `LOWEST_HZ` to `HIGHEST_HZ`."""
    decibels = _spectrogram(audio)
    return _jpeg((decibels - max(decibels.max(), -40)) / _RANGE_DB + 1)


def _jpeg(shades: NDArray[np.float64]) -> bytes:
    """Return a picture of values from 0 to 1, which have time first."""
    stops = np.linspace(0, 1, len(_COLOURS))
    palette = np.stack([np.interp(np.linspace(0, 1, 256), stops, each) for each in _COLOURS.T], 1)
    levels = np.rint(255 * shades.T[::-1].clip(0, 1)).astype(np.uint8)
    picture = Image.fromarray(levels).resize((_WIDTH, _HEIGHT))
    picture.putpalette(palette.astype(np.uint8).tobytes())
    file = io.BytesIO()
    picture.convert("RGB").save(file, "JPEG")
    return file.getvalue()


def _spectrogram(audio: Audio) -> NDArray[np.float64]:
    """Return (time, frequency) in dB, with a window long enough to show a voice's harmonics."""
    rate = 2 * HIGHEST_HZ
    samples = np.pad(audio.resampled(rate).samples, _WINDOW // 2)
    last = len(samples) - _WINDOW
    starts = np.linspace(0, last, min(_WIDTH, last // _LEAST_HOP + 1)).astype(int)
    windows = sliding_window_view(samples, _WINDOW)
    taper = np.asarray(np.hanning(_WINDOW) * 4 / _WINDOW, np.float32)
    # Each row is the mean of the bins that it covers, and of one at least.
    edges = np.geomspace(LOWEST_HZ, HIGHEST_HZ, _HEIGHT + 1) * 4 * _WINDOW / rate
    bins = np.rint(edges).astype(int)
    sums = []
    for first in range(0, len(starts), _COLUMNS_AT_ONCE):
        frames = windows[starts[first : first + _COLUMNS_AT_ONCE]] * taper
        spectra = np.fft.rfft(frames, 4 * _WINDOW)
        sums.append(np.add.reduceat(spectra.real**2 + spectra.imag**2, bins[:-1], axis=1))
    rows = np.concatenate(sums) / np.maximum(np.diff(bins), 1)
    return np.asarray(10 * np.log10(rows + 1e-12))


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
