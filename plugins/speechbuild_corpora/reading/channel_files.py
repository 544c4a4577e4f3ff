"""Joins channels that are kept in several files, or picked from one, into a single recording."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import IO

from speechbuild import Drop, Recording

_MARK = "&"
_BLOCK_FRAMES = 1 << 16

#: A file or a command, with the channels that are taken from it.
Part = tuple[Recording, list[int]]


def joined_recording(parts: Sequence[Part]) -> Recording:
    """Return the Recording of these channels. Its `member` has the stats, to show changes."""
    described, changed = [], {}
    for recording, channels in parts:
        path = os.fspath(recording.path)
        if "://" in path:
            raise ValueError("its channels are at URLs, and only local files are joined")
        if not os.path.isfile(path):
            return Recording(path)
        status = os.stat(path)
        changed[path] = status.st_ctime_ns
        stat = status.st_ino, status.st_size, status.st_ctime_ns
        described.append((path, recording.member, channels, stat))
    # The core does not trust the stat of a file that has just changed, so it gets the newest.
    return Recording(max(changed, key=changed.__getitem__), member=_MARK + json.dumps(described))


def is_joined(recording: Recording) -> bool:
    """Tell whether `joined_recording` made this recording."""
    return (recording.member or "").startswith(_MARK)


@contextmanager
def open_joined(
    recording: Recording, open_part: Callable[[Recording], AbstractContextManager[IO[bytes]]]
) -> Iterator[IO[bytes]]:
    """Open a temporary file with all the channels. As in Lhotse, short ones end in silence."""
    import numpy as np
    import soundfile

    parts = json.loads((recording.member or "").removeprefix(_MARK))
    with ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile())
        streams = [
            stack.enter_context(open_part(Recording(path, member=member)))
            for path, member, _, _ in parts
        ]
        picks = [channels for _, _, channels, _ in parts]
        try:
            files = [stack.enter_context(soundfile.SoundFile(each)) for each in streams]
            if len({file.samplerate for file in files}) > 1:
                raise ValueError("their sample rates differ")
            # Unlike a WAV of floats, W64 has no limit of size and no time in its header.
            shape = files[0].samplerate, sum(map(len, picks))
            with soundfile.SoundFile(output, "w", *shape, "FLOAT", format="W64") as joined:
                length = max(file.frames for file in files)
                for start in range(0, length, _BLOCK_FRAMES):
                    count = min(_BLOCK_FRAMES, length - start)
                    blocks = [file.read(count, "float32", True, fill_value=0) for file in files]
                    picked = (block[:, own] for block, own in zip(blocks, picks, strict=True))
                    joined.write(np.hstack(list(picked)))
        except (soundfile.LibsndfileError, ValueError, IndexError) as error:
            cause = getattr(error, "error_string", error)
            detail = f"the files of its channels cannot be joined: {cause}"
            raise Drop("unreadable_audio", detail, faulty=True) from None
        output.seek(0)
        yield output
