"""Turns FFmpeg's frames, in any sample format and at any rate, into blocks of floats."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import av
import numpy as np
import soxr

from speechbuild.api.step import Drop
from speechbuild.decoding.decoder import BLOCK_FRAMES, Block, check_rate, lost_after

# As in FFmpeg's `aresample=async=1`. Recorders' clocks jitter by less.
_MAX_LAG_SECONDS = 0.1
# A longer pause is a damaged time.
_MAX_PAUSE_SECONDS = 3600
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class Pause(NamedTuple):
    """Silence that a file leaves out, in the form of the frame after it."""

    samples: int
    sample_rate: int
    channels: int


def with_pauses(frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame | Pause]:
    """Yield the frames, and a Pause wherever they have fallen behind the times that they state."""
    reached = first_pause = None
    for frame in frames:
        check_rate(frame.sample_rate)
        if reached is None:
            reached = frame.time or 0.0
        lag = 0 if frame.time is None else frame.time - reached
        if lag > _MAX_PAUSE_SECONDS:
            raise lost_after(reached)
        if lag > _MAX_LAG_SECONDS:
            first_pause = first_pause or reached
            yield Pause(round(lag * frame.sample_rate), frame.sample_rate, frame.layout.nb_channels)
            reached += lag
        elif first_pause and lag < -2 * _MAX_LAG_SECONDS:
            # Time has jumped forward and back, so that was no pause.
            raise lost_after(first_pause)
        reached += frame.samples / frame.sample_rate
        yield frame


def as_blocks(frames: Iterable[av.AudioFrame | Pause], rate: int) -> Iterator[Block]:
    """Yield the frames' samples at one rate. Theirs can change where two files were joined."""
    runs = groupby(_gathered(frames), key=lambda each: (each[0], each[1].shape[1]))
    for (own_rate, channels), run in runs:
        blocks = (block for _, block in run)
        if own_rate == rate:
            yield from blocks
            continue
        check_rate(own_rate)
        resampler = soxr.ResampleStream(own_rate, rate, channels)
        for block in blocks:
            yield resampler.resample_chunk(np.ascontiguousarray(block))
        yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)


def _gathered(frames: Iterable[av.AudioFrame | Pause]) -> Iterator[tuple[int, Block]]:
    """Yield blocks of many frames, and their rate. Converting one costs more than decoding it."""
    queue = av.AudioFifo()
    try:
        for frame in frames:
            if isinstance(frame, Pause):
                yield from _emptied(queue)
                for at in range(0, frame.samples, BLOCK_FRAMES):
                    shape = (min(BLOCK_FRAMES, frame.samples - at), frame.channels)
                    yield frame.sample_rate, np.zeros(shape, np.float32)
                continue
            frame.pts = None
            try:
                queue.write(frame)
            except ValueError:
                # Its rate, its channels or its sample format differ.
                yield from _emptied(queue)
                queue = av.AudioFifo()
                queue.write(frame)
            if queue.samples >= BLOCK_FRAMES:
                yield from _emptied(queue)
    except Drop:
        yield from _emptied(queue)
        raise
    yield from _emptied(queue)


def _emptied(queue: av.AudioFifo) -> Iterator[tuple[int, Block]]:
    frame = queue.read()
    if frame:
        yield frame.sample_rate, _as_floats(frame)


def _as_floats(frame: av.AudioFrame) -> Block:
    # PyAV's own conversion lacks 64-bit integers.
    dtype, channels = _SAMPLE_TYPES[frame.format.packed.name], frame.layout.nb_channels
    planes: Any = frame.planes[:channels]
    samples: Any
    if frame.format.is_planar:
        samples = np.stack([np.frombuffer(plane, dtype, frame.samples) for plane in planes]).T
    else:
        samples = np.frombuffer(planes[0], dtype, frame.samples * channels)
        samples = samples.reshape(frame.samples, channels)
    if samples.dtype.kind != "f":
        scale = 2.0 ** (8 * samples.itemsize - 1)
        samples = samples / scale - (samples.dtype.kind == "u")
    with np.errstate(over="ignore"):
        return np.asarray(samples, np.float32)
