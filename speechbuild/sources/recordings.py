"""Opens recordings and sidecars for steps.

Results are cached under a file's digest, so they must come from bytes that still have that digest.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

from speechbuild.api.source import Recording, Source
from speechbuild.api.step import Drop
from speechbuild.cache.digest_cache import Stamp, stamp_of
from speechbuild.digests import digest_bytes, digest_stream
from speechbuild.errors import BuildError
from speechbuild.remote.files import is_url
from speechbuild.sources.locations import Location
from speechbuild.sources.rows import Span


def read_sidecar(path: str, digest: str | None = None) -> bytes:
    """Return a sidecar's content. Raise BuildError if it is gone, or lacks the digest."""
    try:
        content = Path(path).read_bytes()
    except FileNotFoundError:
        raise changed_error(path) from None
    if digest and digest_bytes(content) != digest:
        raise changed_error(path)
    return content


def recording_at(source: Source, location: Location, span: Span) -> Recording:
    """Return the `Recording` that a step gets for a span."""
    recording = Recording(
        location.path,
        span.offset,
        span.duration,
        location.member,
        span.digest,
        channel=span.channel,
        overrun=span.overrun,
    )
    if location.stamp is None:
        return replace(recording, _opener=partial(source.open, recording))
    if is_url(location.path):
        return replace(recording, _opener=partial(_open_download, source, recording))
    return replace(recording, _opener=partial(_open_unchanged, source, recording, location.stamp))


def changed_error(path: object) -> BuildError:
    return BuildError(f"{path} changed during the build. Build again.")


@contextmanager
def _open_download(source: Source, recording: Recording) -> Iterator[IO[bytes]]:
    """Open a remote recording, and hash the copy, which is quicker than to ask the store."""
    with ExitStack() as stack:
        try:
            stream = stack.enter_context(source.open(recording))
        except (FileNotFoundError, Drop):
            raise changed_error(recording.path) from None
        if digest_stream(stream) != recording.digest:
            raise changed_error(recording.path)
        stream.seek(0)
        yield stream


@contextmanager
def _open_unchanged(source: Source, recording: Recording, listed: Stamp) -> Iterator[IO[bytes]]:
    """Open a local recording. Raise BuildError if it changes before it is closed."""

    def stamp() -> Stamp:
        try:
            return stamp_of(os.stat(recording.path))
        except FileNotFoundError:
            raise changed_error(recording.path) from None

    @contextmanager
    def reopen() -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            try:
                stream = stack.enter_context(source.open(recording))
            except Drop as drop:
                # It opened when it was hashed, so this is no fault of that content.
                raise BuildError(f"{recording.path} no longer opens: {drop.detail}") from None
            yield stream

    def confirm_digest() -> None:
        with reopen() as stream:
            if digest_stream(stream) != recording.digest:
                raise changed_error(recording.path)

    opened = stamp()
    if opened != listed:
        confirm_digest()
    with reopen() as stream:
        try:
            yield stream
        except Exception:
            confirm_digest()
            raise
        finally:
            # A file that was copied over has its old digest again, but was short for a while.
            if stamp() != opened:
                raise changed_error(recording.path)
