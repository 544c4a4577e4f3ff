"""Finds the folder that a list's audio paths are relative to."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from speechbuild_corpora.reading.audio_by_name import AudioByName
from speechbuild_corpora.reading.files import composed, is_audio, locate
from speechbuild_corpora.reading.finding import Finder
from speechbuild_corpora.reading.parts import names_a_split

_USUAL_FOLDERS = ("wavs", "wav", "audio", "clips")
# SpeechBrain's {data_root} and $data_root, and the links that VITS asks its users to make.
_PLACEHOLDER = re.compile(r"(\{\w+\}|\$\w+|DUMMY\d*)/")
_FOR_LISTS = re.compile(r"(transcript(ion)?|(file)?list|meta(data)?|te?xt|label)s?", re.IGNORECASE)
_ABSOLUTE = re.compile(r"([A-Za-z]:)?/")
_PATHS_TRIED, _SUBFOLDERS_TRIED, _FOLDERS_ABOVE, _FOLDERS_SEARCHED = 20, 50, 3, 5000


class AudioLocation(NamedTuple):
    """Where a list's audio is."""

    root: Path
    #: What to take off the front of each path first.
    prefix: str = ""


def find_audio(
    file: Path, written: Sequence[str], root: Path | None = None, may_have_moved: bool = False
) -> AudioLocation | None:
    """Return where some of a list's audio exists, or None. Raise ValueError if in two places.

    `root` is the only folder to try, if given. Absolute paths are tried elsewhere only if the
    audio `may_have_moved`: in a build, a disk that is away must not be replaced by another copy.
    """
    distinct = list(dict.fromkeys(path.replace("\\", "/") for path in written if path))
    paths = distinct[:_PATHS_TRIED] + distinct[_PATHS_TRIED::_PATHS_TRIED]
    if any("://" in path for path in paths):
        return AudioLocation(root or file.parent)
    for prefix in _prefixes(paths, may_have_moved):
        tails = [path.removeprefix(prefix) for path in paths]
        for folders in [[root]] if root else _roots(file):
            found = [each for each in folders if any(_exists(each, tail) for tail in tails)]
            if len(found) > 1:
                raise ValueError(
                    f"its audio could be in two folders. Choose with `audio_root: {found[0]}` or "
                    f"`audio_root: {found[1]}`."
                )
            if found:
                return AudioLocation(found[0], prefix)
    return None


def find_audio_by_name(file: Path, written: Sequence[str], root: Path | None) -> Path | None:
    """Return the folder under which most of these names are audio files, at any depth.

    That is `root`, or the list's folder, or the folder above one such as transcript/.
    """
    names = set(filter(None, written))
    folder = Path(os.path.abspath(root or file.parent))
    if not root and _FOR_LISTS.fullmatch(folder.name):
        folder = folder.parent
    with suppress(OSError):
        audio = _audio_under(str(folder), folder.stat().st_mtime_ns)
        found = [paths[0] for paths in map(audio.paths, names) if paths]
        if names_a_split(file.name):
            found = [path for path in found if not _is_of_another_split(path, file)]
        if 2 * len(found) > len(names):
            return folder
    return None


def _is_of_another_split(path: str, file: Path) -> bool:
    return any(names_a_split(each) and each not in file.name for each in path.split("/")[:-1])


@lru_cache(maxsize=4)
def _audio_under(folder: str, modified: int) -> AudioByName:
    return AudioByName(folder, islice(Finder().walk(folder), _FOLDERS_SEARCHED))


def _prefixes(paths: list[str], may_have_moved: bool) -> Iterator[str]:
    """Yield what the paths may begin with on another machine, the shortest first."""
    yield ""
    shared = os.path.commonprefix(paths)  # noqa: RUF071
    placeholder = _PLACEHOLDER.match(shared)
    if placeholder:
        yield placeholder[0]
    elif may_have_moved and _ABSOLUTE.match(shared):
        yield from (shared[: slash.end()] for slash in re.finditer("/", shared))


def _roots(file: Path) -> Iterator[list[Path]]:
    """Yield groups of folders that are equally likely, the likeliest group first."""
    folder = Path(os.path.abspath(file.parent))
    for each in (folder, folder.parent):
        yield [each]
        yield [each / file.name.partition(".")[0]]
        yield from ([each / name] for name in _USUAL_FOLDERS)
    # The clips of another split may have the same names.
    subfolders = islice(folder.glob("[!._]*/"), _SUBFOLDERS_TRIED)
    yield sorted(
        each for each in subfolders if each.name in file.name or not names_a_split(each.name)
    )
    yield from ([each] for each in folder.parents[1:_FOLDERS_ABOVE])


def _exists(root: Path, written: str) -> bool:
    path = locate(str(root), written)
    if is_audio(path):
        return os.path.isfile(path)
    folder, name = os.path.split(path)
    with suppress(OSError, ValueError):
        return composed(name) in _audio_stems(folder, os.stat(folder).st_mtime_ns)
    return False


@lru_cache(maxsize=64)
def _audio_stems(folder: str, modified: int) -> set[str]:
    return {composed(os.path.splitext(name)[0]) for name in os.listdir(folder) if is_audio(name)}
