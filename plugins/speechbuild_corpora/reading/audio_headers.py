"""Reads what an audio file's header states, without decoding the audio."""

from collections.abc import Callable
from contextlib import suppress
from typing import IO, NamedTuple

from speechbuild import Drop, Recording, Source

# Not the playlists, which would make FFmpeg open whatever they name.
_CONTAINERS = {"format_whitelist": "aac,matroska,mov,mp3"}


class AudioHeader(NamedTuple):
    """The shape of a recording."""

    seconds: float
    rate: int
    channels: int


HeaderReader = Callable[[Recording], AudioHeader | None]


def read_header(source: Source, recording: Recording) -> AudioHeader | None:
    """Return the header of a source's recording, or None if it is missing or is not audio."""
    unreadable = (Drop, FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError)
    with suppress(*unreadable), source.open(recording) as stream:
        return _with_libsndfile(stream) or _with_ffmpeg(stream)
    return None


def _with_libsndfile(stream: IO[bytes]) -> AudioHeader | None:
    import soundfile

    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(stream) as file:
        return AudioHeader(file.frames / file.samplerate, file.samplerate, file.channels)
    return None


def _with_ffmpeg(stream: IO[bytes]) -> AudioHeader | None:
    import av

    stream.seek(0)
    with (
        suppress(av.FFmpegError, IndexError),
        av.open(stream, "r", options=_CONTAINERS, metadata_errors="ignore") as container,
    ):
        audio = container.streams.audio[0]
        if container.duration:
            return AudioHeader(container.duration / av.time_base, audio.rate, audio.channels)
    return None
