"""Reads one stretch of a recording, by the quickest way that its format allows.

A stretch is of one random channel. A mean of microphones would be the sound of no real room.
"""

import math
import os
import wave
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from speechbuild import Audio, Drop
from speechbuild_augment.levels import Samples

if TYPE_CHECKING:
    from numpy.random import Generator

_FFMPEG_OPTIONS: dict[str, Any] = {
    # Without the list, FFmpeg would also follow a playlist, to other files or hosts.
    "options": {"format_whitelist": "aac,flac,matroska,mov,mp3,ogg,wav", "fflags": "fastseek"},
    "metadata_errors": "ignore",
}
#: A lossy decoder gives silence or clicks for up to this long after a seek.
_SETTLING_SECONDS = 0.2
#: Float files may exceed full scale, but beyond this their squares overflow.
_LARGEST_SAMPLE = 1e12


def read_file(path: str, start: float, seconds: float, random: "Generator") -> Audio:
    """Return a stretch, which is shorter if the file ends. Raise Drop if the file is damaged."""
    import soundfile

    # libsndfile prints errors when it seeks in a sound MP3.
    if not path.lower().endswith(".mp3"):
        with suppress(soundfile.LibsndfileError):
            return read_with_libsndfile(os.fsencode(path), start, seconds, random)
    return _read_with_ffmpeg(path, start, seconds, random)


def read_with_libsndfile(
    source: bytes | IO[bytes], start: float, seconds: float, random: "Generator"
) -> Audio:
    """Return a stretch of the file at a path, or of a stream."""
    import soundfile

    with soundfile.SoundFile(source) as file:
        file.seek(min(int(start * file.samplerate), file.frames))
        frames = file.read(math.ceil(seconds * file.samplerate), "float32", always_2d=True)
        return _checked(frames[:, random.integers(file.channels)], file.samplerate)


class Layout(NamedTuple):
    """Where a 16-bit WAV file has its samples."""

    offset: int
    frames: int
    rate: int
    channels: int


def find_layout(file: IO[bytes]) -> Layout | None:
    """Return the layout of a 16-bit WAV file, or None for any other file."""
    # `wave` has no one kind of error for a file that it cannot read.
    with suppress(wave.Error, EOFError, RuntimeError), wave.open(file) as wav:
        if wav.getsampwidth() == 2 and wav.getframerate():
            offset, channels = file.tell(), wav.getnchannels()
            present = (file.seek(0, os.SEEK_END) - offset) // (2 * channels)
            return Layout(offset, min(wav.getnframes(), present), wav.getframerate(), channels)
    return None


def read_pcm(path: str, layout: Layout, start: float, seconds: float, random: "Generator") -> Audio:
    """Return a stretch of a 16-bit WAV file, as most corpora of noise have, in one read."""
    offset, frames, rate, channels = layout
    first = int(start * rate)
    count = min(math.ceil(seconds * rate), frames - first)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = os.pread(descriptor, 2 * channels * count, offset + 2 * channels * first)
    finally:
        os.close(descriptor)
    pcm = np.frombuffer(content, "<i2")
    if channels > 1:
        pcm = pcm[random.integers(channels) :: channels]
    samples = pcm.astype(np.float32)
    samples *= 1 / 32768
    return Audio(samples, rate)


def _read_with_ffmpeg(path: str, start: float, seconds: float, random: "Generator") -> Audio:
    """Seek to about `start`. The build's decoder is exact, and so reads a file from its start."""
    import av

    try:
        with open(path, "rb") as file, av.open(file, "r", **_FFMPEG_OPTIONS) as container:
            if not container.streams.audio:
                raise Drop("unreadable_audio")
            rate = container.streams.audio[0].rate
            skipped = min(start, _SETTLING_SECONDS)
            if start > skipped:
                container.seek(int((start - skipped) * av.time_base))
            first, end = int(skipped * rate), math.ceil((skipped + seconds) * rate)
            as_floats, blocks, count = av.AudioResampler("fltp"), [], 0
            for frame in container.decode(audio=0):
                blocks += [each.to_ndarray() for each in as_floats.resample(frame)]
                count += frame.samples
                if count >= end:
                    break
            channels = np.concatenate(blocks, axis=1, dtype=np.float32)
    except (av.FFmpegError, ValueError):
        raise Drop("unreadable_audio") from None
    return _checked(channels[random.integers(len(channels)), first:end], rate)


def _checked(samples: Samples, rate: int) -> Audio:
    if not np.abs(samples).max(initial=0) < _LARGEST_SAMPLE:
        raise Drop("not_finite")
    return Audio(samples, rate)
