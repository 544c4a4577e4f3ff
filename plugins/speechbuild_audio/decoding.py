"""Decodes spans of one recording, and tells bad data from good."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from speechbuild import Audio, Drop, Recording

# Stated lengths are rounded, so a span may end this far past its recording.
_SLACK_SECONDS = 0.1
# In any other encoding a sample depends on where decoding began.
_EXACTLY_SEEKABLE = re.compile(r"PCM_.*|FLOAT|DOUBLE|ULAW|ALAW")
# libsndfile shortens a truncated WAV without an error, and says so only in its log.
_SHORT_DATA = re.compile(r"^ *(?:data|SSND) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
# Programs that write to a pipe cannot know the size, and state one of at least this.
_UNKNOWN_SIZE = 0x7FFF0000
# A damaged header can claim more frames than memory holds, so it does not size the reads.
_BLOCK_FRAMES = 1 << 24
_MAX_MP3_FRAMES_PER_BYTE = 48
_MIN_SAMPLE_RATE = 1000
# Float files may exceed full scale, but near float32's limit the resampler overflows.
_MAX_SAMPLE = 1e20


def decode_spans(spans: Sequence[Recording], channel: int | None) -> Iterator[Audio | Drop]:
    """Mono audio at the file's own rate for each span. All are spans of one recording."""
    done = 0
    try:
        with spans[0].open() as stream:
            size = stream.seek(0, os.SEEK_END)
            stream.seek(0)
            with soundfile.SoundFile(stream) as file:
                reader = _Reader(file, size, channel)
                for span in spans:
                    try:
                        yield reader.read(span)
                    except Drop as drop:
                        yield drop
                    done += 1
    except soundfile.LibsndfileError as error:
        # Damage spoils the decoder's state. The other spans get a fresh one, as they would alone.
        yield Drop("unreadable_audio", error.error_string.strip(), faulty=True)
        for span in spans[done + 1 :]:
            yield from decode_spans([span], channel)


class _Reader:
    def __init__(self, file: soundfile.SoundFile, size: int, channel: int | None) -> None:
        self._file = file
        self._channel = channel
        # libsndfile can corrupt an MP3 at the edges of blocks, so that is read in one.
        self._block = size * _MAX_MP3_FRAMES_PER_BYTE if file.format == "MP3" else _BLOCK_FRAMES
        seekable = _EXACTLY_SEEKABLE.fullmatch(file.subtype)
        self._whole = None if seekable else self._next(file.frames)
        self._length = file.frames if self._whole is None else len(self._whole)

    def read(self, span: Recording) -> Audio:
        rate, channels = self._file.samplerate, self._file.channels
        if rate < _MIN_SAMPLE_RATE:
            raise Drop("unreadable_audio", f"its header states a rate of {rate} Hz", faulty=True)
        if self._channel is not None and self._channel >= channels:
            raise Drop("no_such_channel", f"it has {channels}, counted from 0", faulty=True)
        start = round(span.offset * rate)
        if span.duration is None:
            self._refuse_truncated()
            stop = self._length
        else:
            stop = start + round(span.duration * rate)
        if stop > self._length + _SLACK_SECONDS * rate or 0 < start >= self._length:
            detail = (
                f"it ends at {self._length / rate:.3f} s, before {max(start, stop) / rate:.3f} s"
            )
            raise Drop("span_past_end", detail, faulty=True)
        stop = min(stop, self._length)
        if stop <= start:
            raise Drop("empty", "it has no samples", faulty=True)
        frames = self._frames(start, stop)
        if self._channel is not None:
            frames = frames[:, self._channel, None]
        if not np.abs(frames).max() < _MAX_SAMPLE:
            raise Drop("not_finite", "it has NaN, infinite or enormous samples", faulty=True)
        return Audio(frames.mean(axis=1), rate)

    def _frames(self, start: int, stop: int) -> NDArray[np.float32]:
        if self._whole is not None:
            return self._whole[start:stop]
        self._file.seek(start)
        frames = self._next(stop - start)
        if len(frames) < stop - start:
            detail = f"{len(frames)} of {stop - start} samples could be read"
            raise Drop("truncated", detail, faulty=True)
        return frames

    def _next(self, count: int) -> NDArray[np.float32]:
        blocks: list[Any] = []
        while not blocks or (count > 0 and len(blocks[-1])):
            blocks.append(self._file.read(min(count, self._block), dtype="float32", always_2d=True))
            count -= len(blocks[-1])
        frames: NDArray[np.float32] = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
        return frames

    def _refuse_truncated(self) -> None:
        if match := _SHORT_DATA.search(self._file.extra_info):
            stated, present = map(int, match.groups())
            if present + 1 < stated < _UNKNOWN_SIZE:
                detail = f"its header states {stated} bytes of audio, and {present} are there"
                raise Drop("truncated", detail, faulty=True)
