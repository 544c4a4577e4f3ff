"""The output folder of an export, in which only the files that changed are replaced.

An exporter writes into a staging folder. The output is then renamed to NAME.unfinished, brought up
to date, and renamed back. So the output is at every moment an earlier export, a new one, or absent.
"""

import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from speechbuild.dataset.format import EXPORTED, UNFINISHED, read_description
from speechbuild.errors import BuildError, DatasetError, RecipeError
from speechbuild.export.record import Entry, content_digest, list_files, read_record, write_record
from speechbuild.locks import lock_or_refuse

_EDITED = ".edited"


@dataclass
class Update:
    """What an export did to its folder."""

    written: int
    unchanged: int
    removed: int
    notes: list[str]


class OutputFolder:
    """The folder of one export. Files that no export wrote are never removed or overwritten."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._unfinished = path.with_name(path.name + UNFINISHED)
        self._work = path.with_name(f".{path.name}.speechbuild")
        self._staging = self._work / "new"
        self._earlier: dict[str, Entry] = {}
        self._reused: dict[str, Entry] = {}
        self._inputs: dict[str, str] = {}

    @property
    def _home(self) -> Path:
        """Where the earlier export is now."""
        return self._unfinished if self._unfinished.exists() else self.path

    def refuse_unsuitable(self) -> None:
        """Raise RecipeError unless the output is absent, empty, or an earlier export."""
        if os.path.ismount(self.path):
            raise RecipeError(f"{self.path} is a mount point. Give --output a folder inside it.")
        for folder in (self.path, self._unfinished):
            if folder.exists() and not folder.is_dir():
                raise RecipeError(f"{folder} is a file. Move it, or give another --output.")
            name = next(list_files(folder), None)
            if name and not (folder / EXPORTED).exists():
                raise RecipeError(
                    f"{folder} holds {name}, which no export wrote. Move it, or give another "
                    "--output."
                )
        if self._unfinished.exists() and self.path.exists() and os.listdir(self.path):
            raise RecipeError(
                f"an interrupted export left {self._unfinished}, and {self.path} has been made "
                "since. Move one of the two away."
            )

    def refuse_another_dataset(self, name: str) -> None:
        """Raise RecipeError if the earlier export is of another dataset, such as a source."""
        with suppress(DatasetError):
            earlier = read_description(self._home).get("name", name)
            if earlier != name:
                raise RecipeError(
                    f"{self._home} is an export of {earlier!r}, which one of {name!r} would "
                    "replace. Remove it, or give another --output."
                )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Lock the output, and yield an empty folder beside it. Call `publish` within the block.

        The folder's path is fixed, so that the next export clears what a killed one left.
        """
        self._work.mkdir(parents=True, exist_ok=True)
        busy = BuildError(f"another export is writing to {self.path}")
        with lock_or_refuse(self._work / "lock", busy):
            try:
                shutil.rmtree(self._staging, ignore_errors=True)
                self._staging.mkdir()
                self._earlier = read_record(self._home)
                yield self._staging
            finally:
                shutil.rmtree(self._work, ignore_errors=True)

    def reuse(self, name: str, inputs: str) -> bool:
        """Keep a file if it was made from these inputs and is intact. Return whether it was."""
        self._inputs[name] = inputs
        entry = self._earlier.get(name)
        if entry and entry.inputs == inputs and entry.digest == content_digest(self._home / name):
            self._reused[name] = entry
            return True
        return False

    def publish(self) -> Update:
        """Make the output hold the staged files and the reused ones."""
        self.refuse_unsuitable()
        staged = {
            name: Entry(content_digest(self._staging / name), self._inputs.get(name))
            for name in list_files(self._staging)
        }
        record, home = self._reused | staged, self._home
        if not home.exists():
            write_record(self._staging, record)
            self._staging.rename(self.path)
            return Update(len(record), 0, 0, [])

        present = set(list_files(home)) - {EXPORTED}
        foreign = present - self._earlier.keys()
        _refuse_to_overwrite(home, foreign, record)
        reused = record.keys() - staged.keys()
        found = {name: content_digest(home / name) for name in present - foreign - reused}
        incoming = [name for name in staged if found.get(name) != staged[name].digest]
        outgoing = [
            name for name in found if name not in staged or found[name] != staged[name].digest
        ]
        edited = [
            name for name in outgoing if self._earlier[name].digest not in (None, found[name])
        ]

        notes = []
        if incoming or outgoing or record != self._earlier or home != self.path:
            home.rename(self._unfinished)
            notes += self._set_aside(edited)
            self._replace_files(outgoing, incoming, record)
            self._unfinished.rename(self.path)
        if incoming or outgoing:
            notes += _describe_foreign(foreign)
        removed = len(found.keys() - record.keys())
        return Update(len(incoming), len(record) - len(incoming), removed, notes)

    def _set_aside(self, edited: list[str]) -> list[str]:
        """Move the files that someone has changed since they were exported, and return a note."""
        if not edited:
            return []
        places = (f"{_EDITED}/{number}" for number in itertools.count(1))
        place = next(each for each in places if not os.path.lexists(self._unfinished / each))
        for name in edited:
            (self._unfinished / place / name).parent.mkdir(parents=True, exist_ok=True)
            (self._unfinished / name).rename(self._unfinished / place / name)
        return [
            f"{_first_few(edited)} had been changed since the last export. The changed files are "
            f"now in {self.path / place}. To keep a correction, make it in the recipe."
        ]

    def _replace_files(
        self, outgoing: list[str], incoming: list[str], record: dict[str, Entry]
    ) -> None:
        """Remove, then record, then add. Wherever this stops, the record has every file of ours."""
        for name in outgoing:
            (self._unfinished / name).unlink(missing_ok=True)
        emptied = {parent for name in outgoing for parent in PurePath(name).parents[:-1]}
        for parent in sorted(emptied, reverse=True):
            with suppress(OSError):
                (self._unfinished / parent).rmdir()
        write_record(self._work, record)
        (self._work / EXPORTED).replace(self._unfinished / EXPORTED)
        for folder, _, _ in os.walk(self._staging):
            (self._unfinished / os.path.relpath(folder, self._staging)).mkdir(exist_ok=True)
        for name in incoming:
            (self._staging / name).rename(self._unfinished / name)


def _refuse_to_overwrite(folder: Path, foreign: set[str], names: Iterable[str]) -> None:
    """Raise RecipeError if a foreign file lies where a file or a folder of the export belongs."""
    if not foreign:
        return
    # The file system may ignore case.
    files = {name.casefold() for name in names}
    places = files | {parent for name in files for parent in _parents(name)}
    for name in sorted(foreign):
        if name.casefold() in places or not files.isdisjoint(_parents(name.casefold())):
            raise RecipeError(
                f"{folder} holds {name}, which no export wrote, and this export needs its place. "
                "Move it, or give another --output."
            )


def _parents(name: str) -> Iterator[str]:
    while "/" in name:
        name = name.rpartition("/")[0]
        yield name


def _describe_foreign(foreign: set[str]) -> list[str]:
    """Return a note on the files that others wrote, which may be caches of the earlier export."""
    tops = {name.partition("/")[0] + "/" if "/" in name else name for name in foreign}
    visible = [name for name in tops if not name.startswith(".")]
    if not visible:
        return []
    return [
        f"files that no export wrote were kept: {_first_few(visible)}. Any that a trainer computed "
        "from the earlier export are out of date."
    ]


def _first_few(names: list[str]) -> str:
    shown = ", ".join(sorted(names)[:3])
    return f"{shown} and {len(names) - 3:,} more" if len(names) > 3 else shown
