"""Finds and hashes the recordings that sources name, and opens them for steps."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import IO

from msgspec import Struct

from speechbuild.api.source import Recording, Source
from speechbuild.cache.known_files import KnownFiles, Stamp, stamp_of
from speechbuild.digests import digest_of, digest_stream
from speechbuild.engine.rows import Span
from speechbuild.errors import BuildError

# Any other error, such as a lack of permission, is the machine's fault and fails the build.
_NO_SUCH_FILE = {errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP}
_HASHING_THREADS = 8
_HASHING_BATCH = 1024


class Place(Struct, frozen=True, array_like=True, gc=False):
    """Where a recording is in this build."""

    source: str
    path: str
    member: str | None
    #: None if the source vouches for the digest.
    stamp: Stamp | None


def locate(
    label: str, source: Source, recordings: Sequence[Recording], known: KnownFiles
) -> list[tuple[str, Place] | None]:
    """The digest and the place of each recording, or None where there is no such file."""
    places = [_place(label, recording) for recording in recordings]
    digests: dict[Place, str] = {}
    unknown: dict[Place, Recording] = {}
    for recording, place in zip(recordings, places, strict=True):
        if place is None:
            continue
        if place.stamp is None:
            digests[place] = digest_of(recording.digest)
        elif digest := known.recall(_name(place), place.stamp):
            digests[place] = digest
        else:
            unknown[place] = recording
    waiting = list(unknown)
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        for start in range(0, len(waiting), _HASHING_BATCH):
            batch = waiting[start : start + _HASHING_BATCH]
            hashed = threads.map(lambda place: _hash(source, unknown[place]), batch)
            for place, digest in zip(batch, hashed, strict=True):
                assert place.stamp is not None
                known.learn(_name(place), place.stamp, digest)
                digests[place] = digest
    return [None if place is None else (digests[place], place) for place in places]


def recording_at(source: Source, place: Place, span: Span) -> Recording:
    recording = Recording(place.path, span.offset, span.duration, place.member, span.digest)
    return replace(recording, _opener=partial(_open_unchanged, source, recording, place.stamp))


def _place(label: str, recording: Recording) -> Place | None:
    path = os.fspath(recording.path)
    if recording.digest is not None:
        return Place(label, path, recording.member, None)
    try:
        status = os.stat(path)
    except ValueError:  # a NUL in the path
        return None
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return None
        raise
    if not stat.S_ISREG(status.st_mode):
        return None
    return Place(label, path, recording.member, stamp_of(status))


def _name(place: Place) -> str:
    return place.path if place.member is None else f"{place.path}\0{place.member}"


def _hash(source: Source, recording: Recording) -> str:
    with source.open(recording) as stream:
        return digest_stream(stream)


@contextmanager
def _open_unchanged(
    source: Source, recording: Recording, stamp: Stamp | None
) -> Iterator[IO[bytes]]:
    """Results are cached under the digest, so they must come from bytes that have it."""

    def confirm() -> None:
        if stamp is not None and _hash(source, recording) != recording.digest:
            raise BuildError(f"{recording.path} changed during the build. Build again.")

    with source.open(recording) as stream:
        try:
            yield stream
        except Exception:
            # It may be unreadable only because it is being rewritten.
            confirm()
            raise
    if stamp is not None and stamp_of(os.stat(recording.path)) != stamp:
        confirm()
