"""Tells the files that a recipe writes from those that its sources read."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from speechbuild.cache.store import Cache, is_cache
from speechbuild.dataset import format
from speechbuild.errors import DatasetError
from speechbuild.job.fingerprints import settings_of
from speechbuild.recipe.model import TRIAL, Recipe, SourceEntry

_OF_A_DATASET = (
    *(format.DESCRIPTION, *format.CHECKSUMMED, format.VALIDATION, format.REPORT, format.CARD),
    *(*format.FOLDERS, format.WORK),
)


class OwnFiles:
    """The recipe's dataset, that of its trials, its cache, and its exports."""

    def __init__(self, recipe: Recipe) -> None:
        self._name, self._output = recipe.name, recipe.output
        main = str(recipe.output).removesuffix(TRIAL)
        outputs = (str(recipe.output), main, main + TRIAL)
        self._tops = {f"{output}/{name}" for output in outputs for name in _OF_A_DATASET}
        if is_cache(recipe.cache):
            store = Cache(recipe.cache)
            self._tops.update(map(str, (store.packs.root, store.builds, store.files)))
        # A corpus may have a folder for every clip, so each is looked at once.
        self._resolved = cache(self._resolve)
        self._is_within_own = cache(self._check_within_own)

    def holds(self, path: str | os.PathLike[str]) -> bool:
        """Return whether a path is, or leads to, one of the recipe's own files."""
        return self._is_within_own(self._resolved(os.path.abspath(path)))

    def refuse_overlap(self, source: SourceEntry, places: Iterable[str]) -> None:
        """Refuse a source whose files, or folders of audio, are where the output goes."""
        is_searched = any(folder in self._output.parents for folder in _folders_named_by(source))
        for place in sorted(place for place in places if "://" not in place):
            if self.holds(place):
                raise source.error(
                    f"it reads {place}, which this recipe writes. A build would overwrite its own "
                    "input. Choose another output."
                )
            real = self._resolved(os.path.abspath(place))
            if is_searched and f"{real}/".startswith(f"{self._output}/"):
                raise source.error(
                    f"the output {self._output} is one of this source's folders, and has files "
                    "that the source reads. Give the output a folder of its own."
                )

    def _resolve(self, path: str) -> str:
        parent, name = os.path.split(path)
        if not name:
            return path
        joined = os.path.join(self._resolved(parent), name)
        return os.path.realpath(joined) if os.path.islink(joined) else joined

    def _check_within_own(self, real: str) -> bool:
        parent, name = os.path.split(real)
        if not name:
            return False
        return real in self._tops or self._is_within_own(parent) or self._is_own_export(real)

    def _is_own_export(self, folder: str) -> bool:
        if os.path.exists(f"{folder}/{format.EXPORTED}"):
            # An interrupted export may have lost its dataset.json, and is no one's corpus.
            if folder.endswith(format.UNFINISHED):
                return True
            with suppress(DatasetError):
                return format.read_description(Path(folder)).get("name") == self._name
        return False


def _folders_named_by(source: SourceEntry) -> list[Path]:
    paths = []

    def note(path: Path) -> str:
        paths.append(path.resolve())
        return ""

    settings_of(source.plugin, note)
    return paths
