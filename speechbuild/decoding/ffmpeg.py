"""MP3, M4A, WebM and rarer formats, through the FFmpeg in PyAV's wheel."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import IO

import av
from av.container import InputContainer

from speechbuild.api.step import Drop
from speechbuild.decoding import headers, packets
from speechbuild.decoding.decoder import Block, Sequential, faulty
from speechbuild.decoding.frames import Pause, as_blocks, with_pauses
from speechbuild.decoding.ogg import find_links
from speechbuild.decoding.streams import part_of

# FFmpeg would also follow a playlist, to other files or hosts.
_OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dss,dts,eac3,flac,flv,gsm,"
    "loas,matroska,mlp,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,oma,qcp,rm,shn,sox,tak,"
    "truehd,tta,voc,w64,wav,wv,xwma"
}
# These state their duration. For the others FFmpeg may only have guessed it.
_TIMED = ("ape", "matroska", "mov", "tta", "wv")
# These give each packet its own time, so they can leave a pause out.
_PAUSING = ("flv", "matroska", "mov", "ogg")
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
        # FFmpeg cannot follow a chain of Ogg files whose rates or channels differ.
        bounds = pairwise([*find_links(stream), stream.seek(0, os.SEEK_END)])
        self._links = [part_of(stream, start, end) for start, end in bounds]
        with self._open(self._links[0]) as container:
            audio = container.streams.audio[0]
            self.rate = audio.sample_rate
            self._format = container.format.name.partition(",")[0]
            self._stated = 0.0
            if audio.duration and audio.time_base:
                self._stated = float(audio.duration * audio.time_base)
            elif len(container.streams) == 1:
                self._stated = (container.duration or 0) / av.time_base

    def decode(self) -> Generator[Block]:
        """Yield the track as floats, all at its first sample rate."""
        yield from as_blocks(self._frames(), self.rate)

    def exceeds(self, frames: int) -> bool:
        """Tell whether both the header and the packets' times go beyond this many frames."""
        if self._stated * self.rate <= frames:
            return False
        self.close()
        with suppress(Drop), self._open(self._links[0]) as container:
            return any(
                packets.end_of(each) * self.rate > frames for each in container.demux(audio=0)
            )
        return False

    def truncation(self) -> str | None:
        """Return how the decoded audio falls short of what the file states, if it does."""
        end = self._end if self._format in _TIMED else self._stated
        if end < self._stated - _SLACK_SECONDS:
            return f"it ends at {end:.3f} s of the {self._stated:.3f} s that it states"
        if self._format == "wav":
            return headers.truncation_of_wav(self._stream)
        return headers.truncation(self._stream, self.length)

    def _frames(self) -> Iterator[av.AudioFrame | Pause]:
        for link in self._links:
            with self._open(link) as container:
                if self._format in _PAUSING:
                    yield from with_pauses(self._frames_in(container))
                else:
                    yield from self._frames_in(container)

    def _frames_in(self, container: InputContainer) -> Iterator[av.AudioFrame]:
        audio = container.streams.audio[0]
        if self._format == "mp3":
            bit_rate = audio.bit_rate or _HIGHEST_MP3_BIT_RATE
            frames = packets.mp3_frames(container.demux(audio), bit_rate, self._mp3_frames)
        elif self._format in ("matroska", "mpegts"):
            may_pause = self._format in _PAUSING
            intact = packets.without_losses(container.demux(), audio.index, may_pause)
            frames = packets.timed_frames(intact)
        else:
            frames = packets.timed_frames(container.demux(audio))
        self._end = yield from frames

    @contextmanager
    def _open(self, link: IO[bytes]) -> Iterator[InputContainer]:
        feed = _Feed(link)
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
    """A stream for FFmpeg that tells I/O errors from bad data."""

    def __init__(self, stream: IO[bytes]) -> None:
        stream.seek(0)
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell
        self.fault: Exception | None = None

    def read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except Exception as error:
            self.fault = error
            return b""
