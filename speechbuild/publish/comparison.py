"""Pairs the samples of a build with those of an earlier dataset, and counts what changed."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.publish.previous import PreviousDataset
from speechbuild.sources.sample_digests import Digests, name_number
from speechbuild.steps.twins import Numbers

Column = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)


class Changes(Struct, frozen=True):
    """Counts of clips. One may both change and move."""

    added: int = 0
    removed: int = 0
    #: In its id, its source, its text, its audio or any other field.
    changed: int = 0
    #: To another split.
    moved: int = 0


class Comparison:
    """A sample's partner has its key, or else its audio, so a clip is followed under a new id."""

    def __init__(
        self, previous: PreviousDataset, old: Digests, new: Digests, sources: list[str]
    ) -> None:
        """`sources` are the names of those in the recipe."""
        self.previous, self.old, self.new, self.sources = previous, old, new, sources
        old_audio, new_audio = old["sounds"][:, -1], new["sounds"][:, -1]
        #: For each old sample, the number of its partner among the new ones, or -1.
        self.partners = pair_up(
            (both(old["key"], old_audio), both(new["key"], new_audio)),
            (both(old["key"], old["row_audio"]), both(new["key"], new["row_audio"])),
            (old_audio, new_audio),
            (_stretches(old), _stretches(new)),
            (old["key"], new["key"]),
        )
        self.old_sources: list[str] = [
            each["name"] for each in previous.provenance.get("sources", ())
        ]
        self._heirs = {source: self._heir_of(source) for source in self.old_sources}
        #: For each old source whose clips are now another's: the name of that one.
        self.renamed = self._find_renamed()

    def changes(self) -> Changes:
        """Count the clips that were added, removed, changed and moved."""
        paired = int((self.partners >= 0).sum())
        return Changes(
            added=len(self.new) - paired,
            removed=len(self.old) - paired,
            changed=len(self.find_changed()),
            moved=len(self.find_moved()),
        )

    def find_changed(self) -> Numbers:
        """Return the numbers of the old samples that differ from their partners."""
        paired, old, new = self._pairs("sample")
        # An old sample has no digest if its whole shard is known to be the same.
        is_same = (old == new) | (old == 0)
        return paired[np.flatnonzero(~is_same | (new == 0))]

    def find_moved(self) -> Numbers:
        """Return the numbers of the old samples whose partners are in another split."""
        paired, old, new = self._pairs("split")
        return paired[np.flatnonzero(old != new)]

    def _pairs(self, column: str) -> tuple[Numbers, Column, Column]:
        """Return the old samples that have partners, with their digests and their partners'."""
        paired = np.flatnonzero(self.partners >= 0)
        return paired, self.old[column][paired], self.new[column][self.partners[paired]]

    def is_in_recipe(self, old_source: str) -> bool:
        """Return whether an old source is still there, under any name."""
        taken = set(self.renamed.values())
        if old_source in self.renamed or (old_source in self.sources and old_source not in taken):
            return True
        # It may have lost its name and most of its clips at once. The rest are then in a source
        # that no other old source accounts for.
        heirs = {heir for other, heir in self._heirs.items() if other != old_source}
        return not heirs.issuperset(self._new_sources_of(old_source))

    def _find_renamed(self) -> dict[str, str]:
        """Follow each source by where most of its clips are, unless two have become one."""
        taken = list(self._heirs.values())
        return {
            old: new
            for old, new in self._heirs.items()
            if new and old != new and taken.count(new) == 1
        }

    def _heir_of(self, old_source: str) -> str | None:
        """Return the source that now has most of an old source's clips, if one has."""
        total = (self.old["source"] == name_number(old_source)).sum()
        for source, count in self._new_sources_of(old_source).items():
            if 2 * count > total:
                return source
        return None

    def _new_sources_of(self, old_source: str) -> dict[str, int]:
        """Return how many of an old source's clips each source of the recipe has, if any."""
        names = {name_number(name): name for name in self.sources}
        partners = self.partners[self.old["source"] == name_number(old_source)]
        found, counts = np.unique(self.new["source"][partners[partners >= 0]], return_counts=True)
        return {names[number]: count for number, count in zip(found.tolist(), counts, strict=True)}


def both(first: Column, second: Column) -> Column:
    """Combine two digests into one, which is 0 where the second is not known."""
    return np.where(second == 0, second, first * _ODD + second)


def _stretches(digests: Digests) -> Column:
    """Return what stands for each sample's audio before any step changed it."""
    return both(np.ascontiguousarray(digests["start"]).view(np.uint64), digests["row_audio"])


def pair_up(*rounds: tuple[Column, Column]) -> Numbers:
    """Return, for each old item, the number of a new item of its own, or -1.

    Each round has a digest for the old items and for the new ones, and pairs those that are left.
    """
    partners = np.full(len(rounds[0][0]), -1)
    is_taken = np.zeros(len(rounds[0][1]), bool)
    for old, new in rounds:
        olds, news = np.flatnonzero((partners < 0) & (old != 0)), np.flatnonzero(~is_taken)
        _, left, right = np.intersect1d(
            _distinct(old[olds]), _distinct(new[news]), return_indices=True
        )
        partners[olds[left]] = news[right]
        is_taken[news[right]] = True
    return partners


def _distinct(digests: Column) -> Column:
    """Tell equal digests apart by their order, so that the first pairs with the first."""
    order = np.argsort(digests, kind="stable")
    ranks = np.empty(len(digests), np.uint64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(digests[order], digests[order])
    return digests + ranks * _ODD
