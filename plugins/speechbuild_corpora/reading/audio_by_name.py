"""Finds a list's audio by its name alone, as for AISHELL, whose list has no folders."""

import os
from collections import defaultdict
from collections.abc import Iterable

from speechbuild_corpora.reading.files import composed, is_audio


class AudioByName:
    """The audio files under a folder, by their names without the extension."""

    def __init__(self, root: str, folders: Iterable[tuple[str, list[str]]]) -> None:
        self._paths: dict[str, list[str]] = defaultdict(list)
        for folder, names in folders:
            prefix = f"{folder[len(root) :]}/".lstrip("/")
            for name in filter(is_audio, names):
                self._paths[_stem(name)].append(prefix + name)

    def paths(self, written: str) -> list[str]:
        """Return each file of this name, by its path from the root."""
        return self._paths.get(_stem(written), [])

    def find(self, written: str) -> str:
        """Return the path from the root, or `written` if none. Raise ValueError if several."""
        paths = self.paths(written) or [written]
        if len(paths) > 1:
            raise ValueError(f"its audio could be {paths[0]} or {paths[1]}")
        return paths[0]


def _stem(name: str) -> str:
    return composed(os.path.splitext(name)[0] if is_audio(name) else name)
