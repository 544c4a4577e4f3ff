"""Decodes the FLAC in shards with FFmpeg, which is faster than libsndfile, above all when short."""

from contextlib import suppress

import av
import numpy as np

from speechbuild.audio import Audio, decode_flac, from_pcm

_STREAMINFO = slice(8, 42)
#: The bytes of that block whose last 36 bits count the samples.
_SAMPLE_COUNT = slice(21, 26)
_IS_LAST_BLOCK = 0x80


def decode_flac_quickly(content: bytes) -> Audio:
    """Return what `decode_flac` does. That function gets any damaged file, and explains it."""
    with suppress(av.FFmpegError, IndexError):
        decoder = av.AudioCodecContext.create("flac", "r")
        decoder.thread_count = 1
        decoder.options = {"err_detect": "crccheck+explode"}
        decoder.extradata = content[_STREAMINFO]
        # Without a demuxer, whose search for frames takes longer than decoding them.
        frames = decoder.decode(av.Packet(content[_find_first_frame(content) :]))
        pcm = b"".join(memoryview(frame.planes[0])[: 2 * frame.samples] for frame in frames)
        stated = int.from_bytes(content[_SAMPLE_COUNT]) % (1 << 36)
        is_plain = frames[0].format.name == "s16" and frames[0].layout.nb_channels == 1
        if is_plain and len(pcm) == 2 * stated:
            return from_pcm(np.frombuffer(pcm, np.int16), frames[0].sample_rate)
    return decode_flac(content)


def _find_first_frame(content: bytes) -> int:
    """Return the offset that follows the blocks of metadata."""
    offset, is_last = 4, False
    while not is_last:
        is_last = bool(content[offset] & _IS_LAST_BLOCK)
        offset += 4 + int.from_bytes(content[offset + 1 : offset + 4])
    return offset
