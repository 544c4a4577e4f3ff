"""MP3, M4A and WebM, through the FFmpeg in PyAV's wheel."""

import errno
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer

from speechbuild import Drop
from speechbuild_audio.decoding import headers, packets
from speechbuild_audio.decoding.decoder import BLOCK_FRAMES, Block, Sequential, faulty

# FFmpeg would also follow a playlist, to other files or hosts.
_OPTIONS = {"format_whitelist": "aac,amr,asf,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav"}
# These state their duration. For the others FFmpeg may only have guessed it.
_TIMED = ("matroska", "mov")
_SLACK_SECONDS = 0.1
_HIGHEST_MP3_BIT_RATE = 320_000
_AMPLE_BYTES = 1 << 26


class FFmpeg(Sequential):
    """Decodes a stream's first audio track with PyAV."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__()
        self._stream = stream
        self._mp3_frames = headers.stated_by_xing(stream)[0]
        #: The second at which the last packet ends, once all are decoded.
        self._end = 0.0
        with self._open() as container:
            audio = container.streams.audio[0]
            self.rate = audio.sample_rate
            self._format = container.format.name
            self._stated = 0.0
            if audio.duration and audio.time_base:
                self._stated = float(audio.duration * audio.time_base)
            elif len(container.streams) == 1:
                self._stated = (container.duration or 0) / av.time_base

    def decode(self) -> Generator[Block]:
        """Yield the track as floats. Raise Drop if its sample rate changes."""
        for frame in _gathered(self._frames()):
            if frame.sample_rate != self.rate:
                detail = f"its sample rate changes from {self.rate} to {frame.sample_rate} Hz"
                raise faulty("unreadable_audio", detail)
            yield _as_floats(frame)

    def exceeds(self, frames: int) -> bool:
        """Tell whether both the header and the packets' times go beyond this many frames."""
        if self._stated * self.rate <= frames:
            return False
        self.close()
        with suppress(Drop), self._open() as container:
            return any(
                packets.end_of(each) * self.rate > frames for each in container.demux(audio=0)
            )
        return False

    def truncation(self) -> str | None:
        """Return how the decoded audio falls short of what the file states, if it does."""
        end = self._end if self._format.startswith(_TIMED) else self._stated
        if end < self._stated - _SLACK_SECONDS:
            return f"it ends at {end:.3f} s of the {self._stated:.3f} s that it states"
        return headers.truncation(self._stream, self.length)

    def _frames(self) -> Iterator[av.AudioFrame]:
        with self._open() as container:
            rest = container.demux(audio=0)
            if self._format == "mp3":
                bit_rate = container.streams.audio[0].bit_rate or _HIGHEST_MP3_BIT_RATE
                frames = packets.mp3_frames(rest, bit_rate, self._mp3_frames)
            else:
                frames = packets.timed_frames(rest, self._format.startswith("matroska"))
            self._end = yield from frames

    @contextmanager
    def _open(self) -> Iterator[InputContainer]:
        feed = _Feed(self._stream)
        try:
            with av.open(feed, "r", options=_OPTIONS, metadata_errors="ignore") as container:
                if not (container.streams.audio and container.streams.audio[0].codec_context):
                    raise faulty("unreadable_audio", "it has no audio track that can be decoded")
                yield container
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                # A damaged header can ask for gigabytes. This raises if memory is truly short.
                bytearray(_AMPLE_BYTES)
            cause = headers.why_unopened(self._stream)
            raise cause or faulty("unreadable_audio", f"FFmpeg: {error.strerror}") from None
        finally:
            if feed.fault:
                raise feed.fault


class _Feed:
    """A stream for FFmpeg that hides the file's name, and tells I/O errors from bad data.

    Given a name, FFmpeg would guess the format from it.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        stream.seek(0)
        self._stream, self.tell = stream, stream.tell
        self.fault: Exception | None = None

    def read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except Exception as error:
            self.fault = error
            return b""

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._stream.seek(offset, whence)
        except (OSError, ValueError, OverflowError) as error:
            # A damaged header can point anywhere.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                self.fault = error
            return -1


def _gathered(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
    """Yield the frames joined into blocks. Handing one to NumPy costs more than decoding it."""
    queue = av.AudioFifo()
    try:
        for frame in frames:
            frame.pts = None
            try:
                queue.write(frame)
            except ValueError:
                # Its rate or its channels differ, as where two files were joined.
                yield from filter(None, [queue.read()])
                queue = av.AudioFifo()
                queue.write(frame)
            if queue.samples >= BLOCK_FRAMES:
                yield from filter(None, [queue.read()])
    except Drop:
        yield from filter(None, [queue.read()])
        raise
    yield from filter(None, [queue.read()])


def _as_floats(frame: av.AudioFrame) -> Block:
    samples: Any = frame.to_ndarray()
    samples = samples.T if frame.format.is_planar else samples.reshape(frame.samples, -1)
    if samples.dtype.kind != "f":
        scale = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / scale - (samples.dtype.kind == "u")
    return np.asarray(samples, np.float32)
