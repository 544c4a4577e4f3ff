"""Copies of a recording, as they come about when a corpus is passed around."""

import io

import av
import numpy as np

from speechbuild import Audio


def encoded(audio: Audio, codec: str, bit_rate: int, sample_rate: int) -> Audio:
    """Return the audio after FFmpeg's `mp3` or `opus` codec, at this sample rate."""
    encoder = {"mp3": "libmp3lame", "opus": "libopus"}[codec]
    samples = audio.resampled(sample_rate).samples
    frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
    frame.sample_rate = sample_rate
    file = io.BytesIO()
    with av.open(file, "w", format=codec) as container:
        stream = container.add_stream(encoder, rate=sample_rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = bit_rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    with av.open(file, "r") as container:
        frames = list(container.decode(audio=0))
    return Audio(np.concatenate([each.to_ndarray()[0] for each in frames]), frames[0].sample_rate)


def with_gain(audio: Audio, decibels: float) -> Audio:
    """Return the audio at another level, clipped and rounded to 16 bits."""
    samples = np.rint(audio.samples * 10 ** (decibels / 20) * 32768).clip(-32768, 32767)
    return Audio(samples / 32768, audio.sample_rate)
