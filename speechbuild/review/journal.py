"""Writes the file of decisions. Each change is on the disk before the page hears that it is."""

import os
import shutil
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import xxhash
from msgspec.structs import replace

from speechbuild.cache import files
from speechbuild.decisions.file import (
    Decision,
    checked,
    format_decision,
    parse_decisions,
    read_content,
)
from speechbuild.locks import lock_replaced_file


class Journal:
    """The file as it was last seen. Editors, git and other servers may change it at any time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        #: By the number of the line.
        self.lines: dict[int, Decision] = {}
        #: Goes up whenever the lines are read anew, and not when lines are added.
        self.readings = 0
        self._stamp: object = None
        self._hasher, self._length = xxhash.xxh3_128(), 0
        #: Whether the file is known to be UTF-8 that ends with a whole line.
        self._is_plain = False
        self._last_time = datetime.now(UTC)
        self.refresh()

    @property
    def digest(self) -> str:
        """The digest that a build of these decisions records."""
        return self._hasher.hexdigest()

    def refresh(self) -> None:
        """Read the file again if it has changed. Raise RecipeError if it has a bad line."""
        stamp = self._stamp_now()
        if stamp != self._stamp:
            self._take(read_content(self.path))
            self._stamp, self._is_plain = stamp, False

    def add(self, decisions: Iterable[Decision]) -> dict[int, Decision]:
        """Save the decisions of one action, and return their lines. Raise ValueError if wrong."""
        self._last_time = max(datetime.now(UTC), self._last_time + timedelta(milliseconds=1))
        at = self._last_time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        new = [replace(checked(decision), at=at) for decision in decisions]
        text = "".join(map(format_decision, new))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with lock_replaced_file(self.path):
            self.refresh()
            if self._is_plain and len(new) == 1:
                self._append(text)
            else:
                self._replace(read_content(self.path) + text)
        lines = dict(enumerate(new, self._length + 1))
        self.lines |= lines
        self._hasher.update(text.encode())
        self._length += len(new)
        return lines

    def remove(self, is_unwanted: Callable[[Decision], bool]) -> list[Decision]:
        """Take some decisions out, and return them. The other lines stay as they were written."""
        with lock_replaced_file(self.path):
            self.refresh()
            removed = {line: each for line, each in self.lines.items() if is_unwanted(each)}
            if removed:
                numbered = enumerate(read_content(self.path).split("\n"), 1)
                self._replace("\n".join(text for line, text in numbered if line not in removed))
                self._stamp = None
                self.refresh()
        return list(removed.values())

    def _take(self, content: str) -> None:
        self.lines = parse_decisions(self.path, content).lines
        self._hasher, self._length = xxhash.xxh3_128(content.encode()), content.count("\n")
        self.readings += 1

    def _append(self, text: str) -> None:
        with open(self.path, "ab", buffering=0) as file:
            size, content = file.tell(), text.encode()
            try:
                if file.write(content) != len(content):
                    raise OSError(f"the disk of {self.path} is full")
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
        self._stamp = self._stamp_now()

    def _replace(self, content: str) -> None:
        with files.replacing(self.path.resolve()) as temporary, open(temporary, "wb") as file:
            file.write(content.encode())
            file.flush()
            shutil.copymode(self.path, temporary)
            os.fsync(file.fileno())
            # Another server may take the new file as soon as it has its name.
            written = _stamp_of(os.fstat(file.fileno()))
        self._stamp, self._is_plain = written, True

    def _stamp_now(self) -> object:
        try:
            return _stamp_of(self.path.stat())
        except FileNotFoundError:
            return "missing"


def _stamp_of(stat: os.stat_result) -> object:
    return stat.st_ino, stat.st_size, stat.st_mtime_ns
