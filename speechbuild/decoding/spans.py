"""Cuts spans from one recording. What decodes is what counts."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import IO

from speechbuild.api.source import Recording
from speechbuild.api.step import Drop
from speechbuild.audio import Audio
from speechbuild.decoding.decoder import Decoder, check_rate, faulty
from speechbuild.decoding.headers import start_of_container
from speechbuild.decoding.mixing import mix_to_mono
from speechbuild.decoding.sndfile import open_with_libsndfile
from speechbuild.decoding.streams import part_of

# Stated lengths are rounded, so a span may end this far past its recording.
_SLACK_SECONDS = 0.1
# Beyond any recording, and within what libsndfile can count.
_MAX_SECONDS = 1e9
_WINDOW_FRAMES = 1 << 19


def decode_spans(
    spans: Sequence[Recording], channel: int | None, longest: float
) -> Iterator[Audio | Drop]:
    """Yield mono audio at the file's own rate, or a Drop, for each span of one recording."""
    with spans[0].open() as stream:
        try:
            decoder = _decoder_for(stream)
        except Drop as drop:
            yield from [drop] * len(spans)
            return
        with closing(decoder):
            for span in spans:
                try:
                    span_channel = channel if span.channel is None else span.channel
                    yield _cut(decoder, span, span_channel, longest)
                except Drop as drop:
                    yield drop


def decode_windows(span: Recording, channel: int | None) -> Iterator[Audio]:
    """Yield one span of any length, a part at a time. Raise Drop if it is damaged."""
    with span.open() as stream, closing(_decoder_for(stream)) as decoder:
        span_channel = channel if span.channel is None else span.channel
        start, wanted = _frames_of(span, decoder.rate)
        found = 0
        while wanted is None or found < wanted:
            count = _WINDOW_FRAMES if wanted is None else min(_WINDOW_FRAMES, wanted - found)
            read = partial(decoder.read, start + found, start + found + count)
            samples = mix_to_mono(read, span_channel)
            found += len(samples)
            yield Audio(samples, decoder.rate)
            if len(samples) < count:
                break
        _refuse_shortfall(decoder, start, wanted, found, span.overrun)


def _decoder_for(stream: IO[bytes]) -> Decoder:
    stream = part_of(stream, start_of_container(stream))
    decoder = open_with_libsndfile(stream)
    if decoder is None:
        from speechbuild.decoding.ffmpeg import FFmpeg

        decoder = FFmpeg(stream)
    check_rate(decoder.rate)
    return decoder


def _cut(decoder: Decoder, span: Recording, channel: int | None, longest: float) -> Audio:
    rate = decoder.rate
    (start, wanted), most = _frames_of(span, rate), round(longest * rate)
    count = most + 1 if wanted is None else min(wanted, most + 1)
    too_long = Drop("too_long", f"it is over {longest:g} s, the `max_duration` of resample")
    if count > most and decoder.exceeds(start + most):
        raise too_long
    samples = mix_to_mono(partial(decoder.read, start, start + count), channel)
    found = len(samples)
    if found > most:
        raise too_long
    _refuse_shortfall(decoder, start, wanted, found, span.overrun)
    return Audio(samples, rate)


def _frames_of(span: Recording, rate: int) -> tuple[int, int | None]:
    """Return a span's first frame, and its number of frames if it has a duration."""
    start = round(min(span.offset, _MAX_SECONDS) * rate)
    if span.duration is None:
        return start, None
    return start, round(min(span.duration, _MAX_SECONDS) * rate)


def _refuse_shortfall(
    decoder: Decoder, start: int, wanted: int | None, found: int, overrun: float
) -> None:
    if found != wanted:
        stop, length, rate = start + (wanted or 0), decoder.length, decoder.rate
        is_past_end = stop > length + _SLACK_SECONDS * rate or 0 < start >= length
        if is_past_end or wanted is None:
            cause = decoder.truncation()
            if cause:
                raise faulty("truncated", cause)
        if is_past_end and (not found or stop >= length + overrun * rate):
            detail = f"it ends at {length / rate:.3f} s, before {stop / rate:.3f} s"
            raise faulty("span_past_end", detail)
    if not found:
        raise faulty("empty", "it has no samples")
