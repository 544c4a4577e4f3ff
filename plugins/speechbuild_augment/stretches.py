"""Reads one stretch of a recording, by the quickest way that its format allows.

A stretch is of one random channel. A mean of microphones would be the sound of no real room.
"""

import math
import os
import wave
from contextlib import suppress
from typing import IO, TYPE_CHECKING

import numpy as np

from speechbuild import Audio, Drop, Recording

if TYPE_CHECKING:
    from numpy.random import Generator


def read_file(path: str, start: float, seconds: float, random: "Generator") -> Audio:
    """Return a stretch, which is shorter if the file ends. Raise Drop if the file is damaged."""
    import soundfile

    # `wave` has no one kind of error for a file that it cannot read.
    with suppress(wave.Error, EOFError, RuntimeError, ValueError):
        return _read_plain_wav(path, start, seconds, random)
    with suppress(soundfile.LibsndfileError):
        return read_with_libsndfile(os.fsencode(path), start, seconds, random)
    from speechbuild import decode_spans

    # This decoder takes more formats, but goes through a lossy file from its start.
    (audio,) = decode_spans([Recording(path, start, seconds, overrun=math.inf)], 0, seconds + 1)
    if isinstance(audio, Drop):
        raise audio
    return audio


def read_with_libsndfile(
    source: bytes | IO[bytes], start: float, seconds: float, random: "Generator"
) -> Audio:
    """Return a stretch of the file at a path, or of a stream."""
    import soundfile

    with soundfile.SoundFile(source) as file:
        file.seek(min(int(start * file.samplerate), file.frames))
        frames = file.read(math.ceil(seconds * file.samplerate), "float32", always_2d=True)
        return Audio(frames[:, random.integers(file.channels)], file.samplerate)


def _read_plain_wav(path: str, start: float, seconds: float, random: "Generator") -> Audio:
    """Read 16-bit WAV, which most corpora of noise are, in a third of libsndfile's time."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            raise wave.Error("not 16 bits")
        rate, channels = file.getframerate(), file.getnchannels()
        file.setpos(int(start * rate))
        pcm = np.frombuffer(file.readframes(math.ceil(seconds * rate)), np.int16)
    return Audio(pcm[random.integers(channels) :: channels] * np.float32(1 / 32768), rate)
