"""Finds the files of a corpus: under a folder, or by a pattern."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from braceexpand import braceexpand
from pydantic import PrivateAttr

from speechbuild import RecipeError, Source, Url
from speechbuild_corpora.reading import remote
from speechbuild_corpora.reading.files import Paths, Places, is_audio
from speechbuild_corpora.reading.lines import StrPath

_HIDDEN = (".", "__MACOSX", "lost+found")
# What a search would take for a corpus, in the folder of any built dataset.
_OF_A_DATASET = ("shards", "statistics", "index.parquet")
_LINKS_SHOWN = 3


class Finder:
    """Searches for files. It skips the recipe's own files, and notes each dangling link."""

    def __init__(self, is_own_file: Callable[[StrPath], bool] = lambda path: False) -> None:
        self._is_own_file = is_own_file
        self._has_skipped = False
        self.dangling: set[str] = set()

    def walk(self, top: StrPath, above: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
        """Yield each folder with its files' names, in order. Links are followed."""
        url = Url.parse(top)
        if url:
            yield from remote.walk(url, _HIDDEN)
            return
        real = os.path.realpath(top)
        if real in above:
            return
        with os.scandir(top) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        if above and any(entry.name == ".speechbuild" for entry in entries):
            entries = [entry for entry in entries if entry.name not in _OF_A_DATASET]
        visible = [each for each in entries if not each.name.startswith(_HIDDEN)]
        self.dangling.update(entry.path for entry in visible if _dangles(entry))
        folders = {entry.name: entry.path for entry in visible if _is_folder(entry)}
        yield os.fspath(top), [entry.name for entry in visible if entry.name not in folders]
        for folder in filter(self._is_input, folders.values()):
            yield from self.walk(folder, (*above, real))

    def expand(self, paths: Paths, extensions: tuple[str, ...] = ()) -> list[Path]:
        """Return the files that a setting means. A folder means those with these extensions."""
        files: list[Path] = []
        if isinstance(paths, Path):
            paths = (paths,)
        for path in paths:
            if extensions and path.is_dir():
                found = [
                    Path(folder, name)
                    for folder, names in self.walk(path)
                    for name in names
                    if name.lower().endswith(extensions)
                ]
                files += self._inputs(found, f"{path} holds no {extensions[0]} file")
            elif "*" in str(path) and not path.exists():
                files += self._inputs(self._matching(path), f"no file matches {path}")
            elif re.search(r"\{\d+\.\.\d+\}", path.name) and not path.exists():
                files += map(path.with_name, braceexpand(path.name))
            elif self._is_own_file(path):
                raise RecipeError(
                    f"this recipe writes {path}, so a build would overwrite its own input"
                )
            else:
                files.append(path)
        return list(dict.fromkeys(files))

    def expand_places(self, places: Places) -> Iterator[Path | Url]:
        """Yield the files that a setting means, where the setting also takes URLs."""
        if isinstance(places, Url | Path):
            places = (places,)
        files: list[Path | Url] = []
        for place in places:
            if isinstance(place, Url):
                files += remote.expand(place)
            else:
                files += self.expand(place)
        for file in dict.fromkeys(files):
            if isinstance(file, Url):
                yield remote.CachedUrl(os.fspath(file))
            else:
                yield file

    def _matching(self, path: Path) -> list[Path]:
        pattern = Path(re.sub(r"[?\[]", lambda found: f"[{found[0]}]", str(path)))
        for folders in (str(each) for each in pattern.parents if "*" in str(each)):
            matches = map(Path, glob.glob(folders.replace("**", "**/*"), recursive=True))
            self.dangling.update(str(each) for each in matches if _dangles(each))
        return sorted(map(Path, glob.glob(str(pattern), recursive=True)))

    def _inputs(self, found: list[Path], if_none: str) -> list[Path]:
        inputs = list(filter(self._is_input, found))
        if inputs:
            return inputs
        if self._has_skipped:
            if_none += ", apart from this recipe's output, which a build would overwrite"
        raise RecipeError(if_none)

    def _is_input(self, path: StrPath) -> bool:
        is_own = self._is_own_file(path)
        self._has_skipped |= is_own
        return not is_own


class SearchingSource(Source):
    """A source that looks for its files. It warns of links that lead nowhere."""

    _finder: Finder = PrivateAttr()

    def model_post_init(self, context: object) -> None:
        """Give the source a Finder that knows the recipe's own files."""
        self._finder = Finder(self.is_own_file)

    @property
    def notes(self) -> list[str]:
        """A warning for each of the first few dangling links."""
        links = sorted(self._finder.dangling)
        notes = [
            f"the link {link} leads to {os.readlink(link)}, which is not there. Is a disk away?"
            for link in links[:_LINKS_SHOWN]
        ]
        if len(links) > _LINKS_SHOWN:
            notes.append(f"{len(links) - _LINKS_SHOWN:,} more links lead nowhere")
        return notes


def has_audio(folder: Path) -> bool:
    """Tell whether there is an audio file at any depth of a folder."""
    return any(is_audio(name) for _, names in Finder().walk(folder) for name in names)


def _dangles(entry: os.DirEntry[str] | Path) -> bool:
    return entry.is_symlink() and not os.path.exists(entry)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return entry.is_dir()
    return False
