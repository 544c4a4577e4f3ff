"""Moves a staged dataset into the output, under a journal that shows an interrupted move."""

import json
import os
import signal
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from speechbuild.cache.files import atomic_write
from speechbuild.cache.store import Cache
from speechbuild.dataset import format
from speechbuild.errors import BuildError, DatasetError
from speechbuild.publish.output import DOCUMENTS
from speechbuild.shards.output_files import OutputChecksums
from speechbuild.signals import on_signal


def move_into_place(staging: Path, output: Path, wanted: dict[str, str], cache: Cache) -> list[str]:
    """Make the output hold the files with these checksums. Return the names that changed."""
    with OutputChecksums(output, cache) as checksums:
        changed = [name for name, sha256 in wanted.items() if checksums.sha256(name) != sha256]
        owned = _owned_files(output)
        moves = {name: _staged_file(staging, output, name, owned) for name in changed}
        # All that needs room on the disk comes before the journal.
        for name in {os.path.dirname(name) for name in wanted}:
            (output / name).mkdir(exist_ok=True)
        _write_names(staging / "files.json", set(wanted))
        is_whole = not (output / format.JOURNAL).exists()
        # The build is done sooner than it could be undone.
        with on_signal(signal.SIGINT, signal.SIG_IGN), on_signal(signal.SIGTERM, signal.SIG_IGN):
            _write_names(output / format.JOURNAL, owned | wanted.keys())
            _sync(output / format.WORK)
            try:
                for name in sorted(changed, key=lambda name: name == format.DESCRIPTION):
                    moves[name].replace(output / name)
                    is_whole = False
                    checksums.learn(name, wanted[name])
            except OSError:
                # As in a folder that is read-only.
                if is_whole:
                    (output / format.JOURNAL).unlink()
                raise
            _remove_unwanted(output, owned, wanted)
            (staging / "files.json").replace(output / format.OWNED)
            (output / format.JOURNAL).unlink()
    return changed


def _staged_file(staging: Path, output: Path, name: str, owned: set[str]) -> Path:
    """Return the new file for a name, flushed to the disk."""
    target, file = output / name, staging / name
    if file.is_symlink():
        file = file.readlink()
    if file == target:
        raise BuildError(f"{target} changed during the build. Build again.")
    if name not in owned and os.path.lexists(target):
        raise BuildError(f"{target} is in the way, and speechbuild did not write it. Move it.")
    _sync(file)
    return file


def _remove_unwanted(output: Path, owned: set[str], wanted: Collection[str]) -> None:
    """Remove the old dataset's other files, and flush the folders."""
    for name in owned.difference(wanted):
        (output / name).unlink(missing_ok=True)
    for name in format.FOLDERS:
        if (output / name).is_dir():
            _sync(output / name)
    if format.STATISTICS in map(os.path.dirname, owned):
        with suppress(OSError):
            (output / format.STATISTICS).rmdir()
    _sync(output)


def _owned_files(folder: Path) -> set[str]:
    """Return the files that speechbuild wrote here.

    Any list of them may be lost or damaged, so a name counts only if a dataset could have it.
    """
    names = []
    for list_name in (format.OWNED, format.JOURNAL):
        with suppress(FileNotFoundError, ValueError, TypeError):
            names += json.loads((folder / list_name).read_bytes())
    with suppress(DatasetError, LookupError, TypeError, AttributeError):
        description = format.read_description(folder)
        names += format.shard_paths_in(description)
        names += [*DOCUMENTS, *description["files"]]
    return {
        name
        for name in map(str, names)
        if (os.path.dirname(name) in format.FOLDERS or name in DOCUMENTS)
        and (folder / name).is_file()
    }


def _write_names(path: Path, names: set[str]) -> None:
    with atomic_write(path) as file:
        file.write(format.encode_document(sorted(names)))


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
