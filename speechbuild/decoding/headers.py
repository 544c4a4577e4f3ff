"""What a file's first and last bytes tell. Neither library reports that a file was cut short."""

import os
import re
import struct
from contextlib import suppress
from typing import IO

import soundfile

from speechbuild.api.step import Drop
from speechbuild.decoding.decoder import faulty
from speechbuild.decoding.ogg import walk_pages

_XING = re.compile(rb"(?:Xing|Info)\0\0\0(.)(.{8})", re.DOTALL)
_HAS_FRAMES_AND_BYTES = 3
# Some encoders count the tags among the bytes, and tags get removed.
_MP3_SLACK_BYTES = 512
_CONTAINER = re.compile(
    rb"RIF[FX]|RF64|riff|FORM|fLaC|OggS|caff|NIST|\.snd|\x1aE\xdf\xa3|....ftyp", re.DOTALL
)
_ID3_HEADER_BYTES, _ID3_HAS_FOOTER = 10, 0x10
_WAV_HEADER_BYTES = 44
# Programs that write to a pipe cannot know the size, and state one of at least this.
_UNKNOWN_SIZE = 0x7FFF0000


def start_of_container(stream: IO[bytes]) -> int:
    """Return the size of the ID3 tags that a tagger put before a format that has none."""
    start = _end_of_tags(stream)
    if start and _CONTAINER.match(_read(stream, start, 8)):
        return start
    return 0


def is_mp3(stream: IO[bytes]) -> bool:
    """Tell whether a stream begins with an ID3 tag or an MPEG frame."""
    head = _read(stream, 0, 3)
    return head == b"ID3" or b"\xff\xe0" <= head[:2] <= b"\xff\xff"


def stated_by_xing(stream: IO[bytes]) -> tuple[int, int]:
    """Return an MP3's stated frames and bytes, or zeros if it has no Xing header."""
    xing = _XING.search(_read(stream, _end_of_tags(stream), 64))
    if not xing or xing[1][0] & _HAS_FRAMES_AND_BYTES != _HAS_FRAMES_AND_BYTES:
        return 0, 0
    return int.from_bytes(xing[2][:4], "big"), int.from_bytes(xing[2][4:], "big")


def truncation(stream: IO[bytes], frames: int) -> str | None:
    """Return the sign that a file was cut short, given how many frames could be decoded.

    This moves the stream.
    """
    head = _read(stream, 0, 1024)
    if head.startswith(b"OggS"):
        pages = walk_pages(stream)
        return pages.truncation if pages else None
    count = re.search(rb"sample_count -i (\d{1,18})", head)
    if head.startswith(b"NIST_1A") and count:
        # Some writers count the samples of all channels.
        channels = re.search(rb"channel_count -i ([1-9])", head)
        stated = int(count[1])
        if frames < stated and stated != frames * int(channels[1] if channels else 1):
            return f"its header states {stated} samples, and {frames} are there"
    return _truncation_of_mp3(stream) if is_mp3(stream) else None


def missing_data(stream: IO[bytes], stated: int, present: int) -> str | None:
    """Return the sign of a cut, given the bytes of audio that a file states and those it has."""
    size = stream.seek(0, os.SEEK_END)
    # Some writers count the header in, or state the size of the whole file or RIFF chunk.
    if present + _WAV_HEADER_BYTES < stated < _UNKNOWN_SIZE and stated not in (size, size - 8):
        return f"its header states {stated} bytes of audio, and {present} are there"
    return None


def truncation_of_wav(stream: IO[bytes]) -> str | None:
    """Return the sign that a WAV's data chunk was cut short, if it was."""
    offset, size = 12, stream.seek(0, os.SEEK_END)
    while offset + 8 <= size:
        name, length = struct.unpack("<4sI", _read(stream, offset, 8))
        offset += 8
        if name == b"data":
            return missing_data(stream, length, size - offset)
        offset += length + length % 2
    return None


def why_unopened(stream: IO[bytes]) -> Drop | None:
    """Return a Drop that says why FFmpeg could not open a file, if its bytes show that."""
    head, size = _read(stream, 0, 8), stream.seek(0, os.SEEK_END)
    if not size:
        return faulty("empty", "the file has no bytes")
    if head == b"version ":
        return faulty("unreadable_audio", "it is a Git LFS pointer. Run: git lfs pull")
    if head[4:] == b"ftyp" and _ends_inside_a_box(stream, size):
        return faulty("truncated", "it ends in the middle of an MP4 box")
    if head.startswith(b"OggS"):
        cause = truncation(stream, 0)
        if cause:
            return faulty("truncated", cause)
    if is_mp3(stream):
        return None
    stream.seek(0)
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(stream) as file:
        if not file.frames:
            return faulty("empty", "it has no samples")
    return None


def _read(stream: IO[bytes], offset: int, size: int) -> bytes:
    stream.seek(offset)
    return stream.read(size)


def _end_of_tags(stream: IO[bytes]) -> int:
    offset = 0
    while True:
        head = _read(stream, offset, _ID3_HEADER_BYTES)
        if len(head) < _ID3_HEADER_BYTES or not head.startswith(b"ID3"):
            return offset
        offset += _ID3_HEADER_BYTES
        offset += sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
        if head[5] & _ID3_HAS_FOOTER:
            offset += _ID3_HEADER_BYTES


def _truncation_of_mp3(stream: IO[bytes]) -> str | None:
    stated, present = stated_by_xing(stream)[1], stream.seek(0, os.SEEK_END)
    if present + min(_MP3_SLACK_BYTES, stated // 20) < stated:
        return f"its header states {stated} bytes, and {present} are there"
    return None


def _ends_inside_a_box(stream: IO[bytes], size: int) -> bool:
    offset = 0
    while offset + 16 <= size:
        short, _, long = struct.unpack(">I4sQ", _read(stream, offset, 16))
        length = long if short == 1 else short
        if length < 8:
            return False
        offset += length
    return offset > size
