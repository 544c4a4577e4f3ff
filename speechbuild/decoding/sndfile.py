"""WAV, FLAC, SPHERE, Ogg and the other formats that libsndfile reads well."""

import re
from collections.abc import Generator, Iterator
from typing import IO

import numpy as np
import soundfile

from speechbuild.decoding import headers
from speechbuild.decoding.decoder import (
    BLOCK_FRAMES,
    Block,
    Decoder,
    Sequential,
    faulty,
    lost_after,
)
from speechbuild.decoding.ogg import Pages, walk_pages

# In any other encoding a sample depends on where decoding began.
_EXACTLY_SEEKABLE = re.compile(r"PCM_.*|FLOAT|DOUBLE|ULAW|ALAW")
# libsndfile shortens a truncated WAV without an error, and says so only in its log.
_SHORT_DATA = re.compile(
    r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
_UNKNOWN_FRAMES = 1 << 62
# Opus counts at this rate, from up to so many seconds before its first sample.
_OPUS_GRANULES, _OPUS_PRE_SKIP = 48000, 0.1


def open_with_libsndfile(stream: IO[bytes]) -> Decoder | None:
    """Return a decoder, or None for a file that libsndfile would not read in full."""
    pages = walk_pages(stream)
    # Of Ogg streams that follow each other, it reads the first, and it closes up pauses.
    if headers.is_mp3(stream) or (pages and (pages.streams > 1 or pages.has_pauses)):
        return None
    try:
        file = _open(stream)
    except soundfile.LibsndfileError:
        return None
    has_length = 0 < file.frames < _UNKNOWN_FRAMES
    if has_length and _EXACTLY_SEEKABLE.fullmatch(file.subtype):
        return _Seeking(stream, file)
    with file:
        if has_length and not file.subtype.startswith("MPEG"):
            return _InOrder(stream, file, pages)
    return None


def _open(stream: IO[bytes]) -> soundfile.SoundFile:
    stream.seek(0)
    return soundfile.SoundFile(stream)


def _read_floats(file: soundfile.SoundFile, frames: int) -> Block:
    """Read a block. libsndfile's own floats of 16-bit samples are the same, but take longer."""
    if file.subtype == "PCM_16":
        return np.asarray(file.read(frames, "int16", always_2d=True) * np.float32(1 / 32768))
    return np.asarray(file.read(frames, "float32", always_2d=True))


class _Described(Decoder):
    """What both of libsndfile's decoders know from the file's header."""

    def __init__(self, stream: IO[bytes], file: soundfile.SoundFile) -> None:
        super().__init__()
        self._stream, self._log, self._frames = stream, file.extra_info, file.frames
        self.rate = file.samplerate

    def exceeds(self, frames: int) -> bool:
        """Tell whether the header states more than this many frames."""
        return bool(self._frames > frames)

    def truncation(self) -> str | None:
        """Return the sign of a cut in libsndfile's log or in the header, if there is one."""
        match = _SHORT_DATA.search(self._log)
        if match:
            cause = headers.missing_data(self._stream, int(match[1]), int(match[2]))
            if cause:
                return cause
        return headers.truncation(self._stream, self.length)


class _InOrder(_Described, Sequential):
    """Decodes a lossy format from its start."""

    def __init__(self, stream: IO[bytes], file: soundfile.SoundFile, pages: Pages | None) -> None:
        super().__init__(stream, file)
        self._pages = pages
        granule = pages.damaged_after if pages else None
        per_second = _OPUS_GRANULES if file.subtype == "OPUS" else self.rate
        self._intact_seconds = (
            None if granule is None else max(0, granule / per_second - _OPUS_PRE_SKIP)
        )

    def truncation(self) -> str | None:
        """Return the sign of a cut, which in an Ogg file its pages give."""
        if self._pages:
            return self._pages.truncation
        return super().truncation()

    def decode(self) -> Generator[Block]:
        """Yield the file up to its first damaged page, and raise Drop there."""
        if self._intact_seconds is None:
            left = _UNKNOWN_FRAMES
        else:
            left = int(self._intact_seconds * self.rate)
        try:
            with _open(self._stream) as file:
                while True:
                    block = file.read(min(left, BLOCK_FRAMES), "float32", always_2d=True)
                    if not len(block):
                        break
                    left -= len(block)
                    yield block
        except soundfile.LibsndfileError as error:
            raise faulty("unreadable_audio", error.error_string.strip()) from None
        if self._intact_seconds is not None:
            raise lost_after(self._intact_seconds)


class _Seeking(_Described):
    """Decodes a lossless format, by seeking to each span."""

    def __init__(self, stream: IO[bytes], file: soundfile.SoundFile) -> None:
        super().__init__(stream, file)
        self._file: soundfile.SoundFile | None = file

    def read(self, start: int, stop: int) -> Iterator[Block]:
        """Seek to `start`, and yield the frames up to `stop`."""
        self.length = self._frames
        try:
            if self._file is None:
                self._file = _open(self._stream)
            file = self._file
            if start < self.length:
                file.seek(start)
            stop = min(stop, self.length)
            while start < stop:
                block = _read_floats(file, min(stop - start, 16 * BLOCK_FRAMES))
                if not len(block):
                    raise faulty("truncated", self._shortfall())
                start += len(block)
                yield block
        except soundfile.LibsndfileError as error:
            # Damage spoils the decoder's state. Other spans get a fresh one, as if alone.
            self.close()
            if self._has_its_end():
                raise faulty("unreadable_audio", error.error_string.strip()) from None
            raise faulty("truncated", self._shortfall()) from None

    def close(self) -> None:
        """Close libsndfile's handle. The next read opens another."""
        if self._file is not None:
            self._file.close()
        self._file = None

    def truncation(self) -> str | None:
        """Close the handle, since the check moves its stream, and return any sign of a cut."""
        self.close()
        return super().truncation()

    def _shortfall(self) -> str:
        return f"it ends before the {self._frames / self.rate:.3f} s that its header states"

    def _has_its_end(self) -> bool:
        try:
            with _open(self._stream) as file:
                file.seek(self._frames - 1)
                return len(file.read(1)) == 1
        except soundfile.LibsndfileError:
            return False
