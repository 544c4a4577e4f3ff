"""Audio that a shell command prints. Only a recipe can allow these, never the corpus."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from speechbuild import BuildError, Drop, Recording

_MARK = "|"
_CANNOT_RUN = (126, 127)


class CommandNotAllowed(ValueError):
    """A row's audio is a command, and the recipe does not allow commands."""


def setting_needed(error: Exception) -> str | None:
    """Return the setting that would have prevented an error, for `BadRow.needs_setting`."""
    if isinstance(error, CommandNotAllowed):
        return "allow_commands"
    return None


def command_recording(
    command: str, allowed: bool, roots: Sequence[str], listed_in: Path
) -> Recording:
    """Return the Recording of a command's output.

    Its `member` holds the stats of all the files that the command names, so that any change is
    seen.
    """
    if not allowed:
        raise CommandNotAllowed(
            f"its audio is the command {command!r:.80}, which runs only with `allow_commands: true`"
        )
    words = set(re.split(r"""[\s"'|=<>;()]+""", command))
    with suppress(ValueError):
        words.update(shlex.split(command))

    def files(root: str, candidates: set[str]) -> list[str]:
        return sorted(filter(os.path.isfile, (os.path.join(root, word) for word in candidates)))

    relative = {word for word in words if not os.path.isabs(word)}
    root = next((each for each in roots if files(each, relative)), roots[0])
    named = {file: os.stat(file) for file in files(root, words)}
    stats = [(each.st_ino, each.st_size, each.st_ctime_ns) for each in named.values()]
    # The core does not trust the stat of a file that has just changed, so it gets the newest.
    path = max(named, key=lambda file: named[file].st_ctime_ns, default=str(listed_in))
    return Recording(path, member=f"{_MARK}{root}\0{stats}\0{command}")


def is_command(recording: Recording) -> bool:
    """Tell whether `command_recording` made this recording."""
    return (recording.member or "").startswith(_MARK)


@contextmanager
def run_command(recording: Recording) -> Iterator[IO[bytes]]:
    """Run a recording's command, and open its output. Raise Drop if the command fails."""
    root, _, command = (recording.member or "").removeprefix(_MARK).split("\0", 2)
    with tempfile.TemporaryFile() as output:
        result = subprocess.run(
            command,
            shell=True,
            cwd=root,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
        )
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"the command {command!r:.200} exited with {result.returncode}: {last_line:.200}"
        if result.returncode in _CANNOT_RUN or result.returncode < 0:
            raise BuildError(cause)
        if result.returncode or not output.seek(0, os.SEEK_END):
            raise Drop("command_failed", cause, faulty=True)
        output.seek(0)
        yield output
