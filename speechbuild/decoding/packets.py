"""Decodes FFmpeg's packets. It passes over lost ones, which would shift every later span."""

import re
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import av

from speechbuild.decoding.decoder import faulty, lost_after

#: Yields frames, and returns the second at which they end.
Frames = Generator[av.AudioFrame, None, float]

# Over the longest packet, whose duration may not be given.
_MAX_GAP_SECONDS = 0.15
# The headers of a Matroska cluster and its first block.
_MAX_FRAMING_BYTES = 100
_MAX_JUNK_SECONDS = 0.1
_MAX_MP3_FRAME_BYTES = 1441
# Junk can pass for an MP3 frame, but not for so many in a row.
_SURE_STREAK = 10
_TAG = re.compile(rb"ID3[\2-\4]|TAG")


def end_of(packet: Any) -> float:
    """Return the second at which a packet ends, or 0 if it has no time."""
    if packet is None or packet.pts is None:
        return 0.0
    return float(packet.pts + (packet.duration or 0)) * float(packet.time_base)


def timed_frames(packets: Iterable[Any]) -> Frames:
    """Yield the packets' frames. Raise Drop at a damaged packet, unless it is the last."""
    last = damage = None
    for packet in packets:
        # A cut spoils the last packet alone, so damage counts once another follows.
        if damage and packet.size:
            raise damage
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            damage = error
            continue
        if packet.size:
            last = packet
        yield from frames
    if damage and last is None:
        raise damage
    return end_of(last)


def without_losses(packets: Iterable[Any], track: int, may_pause: bool) -> Iterator[Any]:
    """Yield one track's packets, out of those of all tracks. Raise Drop where some are lost.

    A call's recording has no packets during a pause. Its bytes still follow each other, whereas
    FFmpeg passes over bytes to get beyond damage.
    """
    last, position, end, is_skipped = None, None, 0, False
    for packet in packets:
        if packet.size and packet.pos is not None:
            # Packets that share a block share its position.
            if packet.pos != position:
                is_skipped = is_skipped or packet.pos > end + _MAX_FRAMING_BYTES
                position = end = packet.pos
            end += packet.size
        if packet.stream.index != track:
            continue
        if packet.size:
            if _gap(last, packet) > _MAX_GAP_SECONDS and (is_skipped or not may_pause):
                raise lost_after(end_of(last))
            last, is_skipped = packet, False
        yield packet


def mp3_frames(packets: Iterable[Any], bit_rate: int, stated: int) -> Frames:
    """Yield an MP3's frames. Raise Drop if audio is lost.

    An MP3 has no times, so the bytes that are neither frames nor tags tell what is lost. Junk at
    the very end is a loss only if the frames fall short of the `stated` number.
    """
    last, count, junk, streak, is_tag = None, 0, 0, 0, False
    most_junk = _MAX_JUNK_SECONDS * bit_rate / 8
    for packet in packets:
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            frames = None
        if frames is not None and packet.size <= _MAX_MP3_FRAME_BYTES:
            streak += 1
            is_tag = is_tag and streak < _SURE_STREAK
        elif last is not None:
            streak, is_tag = 0, is_tag or bool(_TAG.search(bytes(packet)))
            if not is_tag:
                junk += packet.size
        if junk > most_junk and streak >= _SURE_STREAK:
            raise lost_after(end_of(last))
        if junk <= most_junk and frames is not None:
            if packet.size:
                last = packet
            count += 1
            yield from frames
    if last is None:
        raise faulty("unreadable_audio", "none of its frames can be decoded")
    if junk > most_junk and count < stated - 1:
        raise lost_after(end_of(last))
    return end_of(last)


def _gap(last: Any, packet: Any) -> float:
    if last is None or last.pts is None or packet.pts is None:
        return 0.0
    return float(packet.pts) * float(packet.time_base) - end_of(last)
