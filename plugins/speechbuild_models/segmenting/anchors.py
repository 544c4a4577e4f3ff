"""Finds which passages of a text were read, in time that is linear in the length of both."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

# All of these count letters.
#: The most between two anchors of one passage.
MAX_STRIDE = 600
_MIN_STRIDE = 30
# A seed is rare in a book. Chinese needs fewer letters for that than an alphabet does.
_SEED, _SEED_IF_MANY_LETTERS, _MANY_LETTERS = 10, 4, 200
# What follows a seed must be alike too. More of it decides between a seed's places.
_SUPPORT, _CONTEXT = 50, 400
_LEAST_SIMILARITY = 0.6
_PLACES_TRIED = 16


class Anchor(NamedTuple):
    """A heard letter, and the letter of the text that it is."""

    heard: int
    text: int


class Index:
    """The places of every seed, which is a few letters in a row, in a text."""

    def __init__(self, letters: str) -> None:
        self._letters = letters
        self._seed = _SEED_IF_MANY_LETTERS if len(set(letters)) > _MANY_LETTERS else _SEED
        places = range(len(letters) - self._seed + 1)
        self._keys = np.fromiter((self._key(letters, at) | at for at in places), np.uint64)
        self._keys.sort()

    def passages(self, heard: str) -> list[list[Anchor]]:
        """Return the anchors of each passage, in the order in which the passages were read."""
        passages: list[list[Anchor]] = []
        for anchor in self._anchors(heard):
            if not (passages and _follows(passages[-1][-1], anchor)):
                passages.append([])
            passages[-1].append(anchor)
        return passages

    def _anchors(self, heard: str) -> Iterator[Anchor]:
        at, last = 0, Anchor(0, -1)
        while at + self._seed <= len(heard):
            place = self._best_place(heard, at, last)
            if place is None:
                at += 1
            else:
                last = Anchor(at, place)
                yield last
                at += _MIN_STRIDE

    def _best_place(self, heard: str, at: int, last: Anchor) -> int | None:
        """Return where the text has what is heard next. Of equal places, the next one wins."""

        def similarity(place: int, length: int) -> float:
            ours = heard[at : at + length]
            return Levenshtein.normalized_similarity(ours, self._letters[place : place + len(ours)])

        places = self._places(self._key(heard, at), last.text + 1)
        places = [place for place in places if similarity(place, _SUPPORT) >= _LEAST_SIMILARITY]
        if not places:
            return None
        keeps_pace = 0 < places[0] - last.text <= min(at - last.heard + _MIN_STRIDE, MAX_STRIDE)
        if keeps_pace:
            return places[0]
        return max(places, key=lambda place: round(similarity(place, _CONTEXT), 1))

    def _places(self, key: int, expected: int) -> list[int]:
        """Return a few places of a seed: those from `expected` on, and then the nearest before."""
        bounds = np.array([key, key | expected, key + (1 << 32) - 1], np.uint64)
        low, middle, high = np.searchsorted(self._keys, bounds).tolist()
        after = self._keys[middle : min(high, middle + _PLACES_TRIED)].tolist()
        before = self._keys[max(low, middle - _PLACES_TRIED) : middle].tolist()
        return [each - key for each in (*after, *reversed(before))]

    def _key(self, letters: str, at: int) -> int:
        return zlib.crc32(letters[at : at + self._seed].encode()) << 32


def _follows(last: Anchor, anchor: Anchor) -> bool:
    return anchor.heard - last.heard <= MAX_STRIDE and 0 < anchor.text - last.text <= MAX_STRIDE
