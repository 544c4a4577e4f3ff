"""Makes an id of the audio's path, for a row that has no `id`."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from speechbuild_corpora.reading.files import Root, composed, relative

#: Takes a path as the row has it, the file that it means, and the folder that it is relative to.
IdMaker = Callable[[str, str, Root], str]

_PLAIN = re.compile(r"([\w-]++(?:/[\w-]++)*+)\.\w++", re.ASCII)
_HOME = re.compile(r"/(home|Users)/[^/]+")


class PathIds:
    """A relative path is its own id, and so is a path under a given `audio_root`.

    Any other absolute path gives its folder's name and its own, which depend neither on where the
    list is nor on where the corpus is. Folders of one name get as many of the folders above them as
    it takes to tell their files apart.
    """

    def __init__(self, read: Callable[[IdMaker], Iterable[object]], has_audio_root: bool) -> None:
        """`read` goes through the source's rows. It is called only if a path is absolute."""
        self._read, self._has_audio_root = read, has_audio_root

    def make_id(self, written: str, path: str, root: Root) -> str:
        """Return the id for a path as a row has it, which means the file `path`."""
        # Most paths are of this form, and os.path is slow enough to show in a rebuild.
        plain = _PLAIN.fullmatch(written)
        if plain and isinstance(root, str):
            return plain[1]
        if not self._is_absolute(written, path, root):
            return _without_extension(relative(path, root))
        file = _without_extension(os.path.normpath(path))
        return _tail(file, self._depths.get(_folder_name(file), 2))

    @cached_property
    def _depths(self) -> dict[str, int]:
        """For each name of a folder: how many parts of a path make an id."""
        absolute: dict[str, set[str]] = defaultdict(set)
        taken: dict[str, str] = {}

        def note(written: str, path: str, root: Root) -> str:
            file = _without_extension(os.path.normpath(path))
            if self._is_absolute(written, path, root):
                absolute[_folder_name(file)].add(file)
            else:
                taken[self.make_id(written, path, root)] = file
            return relative(path, root)

        for _ in self._read(note):
            pass
        return {name: _least_depth(files, taken) for name, files in absolute.items()}

    def _is_absolute(self, written: str, path: str, root: Root) -> bool:
        if not written.startswith(("/", "\\")):
            return False
        is_under_root = isinstance(root, str) and not relative(path, root).startswith("../")
        return not (self._has_audio_root and is_under_root)


def _least_depth(files: set[str], taken: dict[str, str]) -> int:
    deepest = max(file.count("/") for file in files)
    is_in_a_home = all(_HOME.fullmatch(os.path.dirname(file)) for file in files)
    for depth in range(1 if is_in_a_home else 2, deepest):
        ids = {_tail(file, depth): file for file in files}
        if len(ids) == len(files) and all(taken.get(name, own) == own for name, own in ids.items()):
            return depth
    return deepest


def _tail(file: str, depth: int) -> str:
    return "/".join(file.lstrip("/").split("/")[-depth:])


def _folder_name(file: str) -> str:
    return file.rpartition("/")[0].rpartition("/")[2]


def _without_extension(path: str) -> str:
    return composed(os.path.splitext(path)[0])
