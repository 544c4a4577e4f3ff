"""Finds, for every landmark, the most similar landmark of an earlier clip.

This is locality-sensitive hashing by sorting. Each pass sorts the landmarks by some bits of their
codes, and compares each with the few before it. Time and memory are therefore the same however
many clips share a sound.

In a large corpus some other syllable is like any given one. So two landmarks count as alike only if
two more beside them are.
"""

from array import array
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild_curation.duplicates.fingerprint import JITTER, Landmarks

#: Codes that differ in this many of their 128 bits say nothing.
_FAR = 32
#: The same for codes whose places are already known to match.
_FAR_IN_PLACE = 42
#: A clip with so few landmarks may have no second one that its copy keeps.
_FEW = 3
#: Steps to the landmarks beside two that are alike. Either clip may have one that the other lacks.
_BESIDE = ((1, 1), (-1, -1), (1, 2), (2, 1), (-1, -2), (-2, -1))
#: Even in a damaged copy, this share of the smaller clip's landmarks agree.
_MIN_AGREEING = 0.3
#: At most this share lies before the first that agrees, or after the last.
_MAX_OUTSIDE = 0.4
_PASSES = 40
_NEIGHBOURS = 3
_BLOCK = 1 << 18


class LandmarkIndex:
    """The landmarks of all clips, which are numbered in the order given."""

    def __init__(self, clips: Iterable[Landmarks]) -> None:
        frames, codes, counts = bytearray(), bytearray(), array("q")
        for landmarks in clips:
            frames += landmarks[:, 0].astype(np.int32).tobytes()
            codes += landmarks[:, 1:].astype("<i8").tobytes()
            counts.append(len(landmarks))
        #: The number of landmarks in each clip.
        self.counts = np.array(counts, np.int64)
        self._starts = np.cumsum(self.counts) - self.counts
        self._frames = np.frombuffer(frames, np.int32)
        self._codes = np.frombuffer(codes, np.uint64).reshape(-1, 2)
        self._clips = np.repeat(np.arange(len(counts), dtype=np.int32), self.counts)
        self._nearest = np.zeros(len(self._frames), np.uint32)
        self._distances = np.full(len(self._frames), _FAR, np.uint8)

    def search(self) -> None:
        """Find each landmark's nearest, for `votes_of`."""
        # Unlike a Generator's, this stream is the same in every NumPy.
        random = np.random.RandomState(0)
        for _ in range(_PASSES):
            entries = self._sorted_by(random.permutation(16)[:4])
            for start in range(0, len(entries), _BLOCK):
                self._compare_neighbours(entries[max(start - _NEIGHBOURS, 0) : start + _BLOCK])
            del entries

    def voters(self) -> list[int]:
        """Return, in order, the clips that have a vote."""
        return list(np.unique(self._clips[self._distances < _FAR]).tolist())

    def votes_of(self, clip: int) -> Iterator[tuple[int, int, int]]:
        """Yield a vote for each of a clip's landmarks that is like one of an earlier clip.

        A vote is that clip, its frame at which this one starts, and a weight from 1 to 32.
        """
        own = self._landmarks_of(clip)
        found = own.start + np.flatnonzero(self._distances[own] < _FAR)
        nearest = self._nearest[found]
        offsets = self._frames[nearest] - self._frames[found]
        weights = _FAR - self._distances[found]
        return zip(self._clips[nearest].tolist(), offsets.tolist(), weights.tolist(), strict=True)

    def may_match(self, clip: int, other: int, offset: int) -> bool:
        """Tell whether the landmarks agree if `clip` starts at frame `offset` of `other`."""
        own, others = self._landmarks_of(clip), self._landmarks_of(other)
        frames, other_frames = self._frames[own] + offset, self._frames[others]
        first = other_frames.searchsorted(frames - JITTER)
        meets = np.flatnonzero(first < other_frames.searchsorted(frames + JITTER, "right"))
        distances = self._distances_between(own.start + meets, others.start + first[meets])
        agreeing = meets[distances < _FAR_IN_PLACE]
        fewest = min(len(frames), len(other_frames))
        if len(agreeing) < _MIN_AGREEING * fewest:
            return False
        # Those of a jingle, or of a shared phrase, lie together and leave out the rest.
        start, end = agreeing[0], agreeing[-1]
        outside = min(len(frames) - (end - start), len(other_frames) - (first[end] - first[start]))
        return bool(outside <= max(_MAX_OUTSIDE * fewest, 2 * _FEW))

    def _landmarks_of(self, clip: int) -> slice:
        return slice(self._starts[clip], self._starts[clip] + self.counts[clip])

    def _distances_between(self, first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.uint8]:
        bits = np.bitwise_count(self._codes.take(first, 0) ^ self._codes.take(second, 0))
        return np.asarray(bits[:, 0] + bits[:, 1])

    def _sorted_by(self, places: NDArray[np.int64]) -> NDArray[np.uint64]:
        """Return each landmark's number under a key made of these bytes of its code, sorted.

        The key has as many bits as leave about one landmark to a key.
        """
        count = len(self._codes)
        spare_bits = max(32 - count.bit_length() - 2, 0)
        entries = np.empty(count, np.uint64)
        for start in range(0, count, _BLOCK):
            code_bytes = self._codes[start : start + _BLOCK].view(np.uint8)
            keys = code_bytes.take(places, axis=1).view("<u4")[:, 0] >> spare_bits
            numbers = np.arange(start, start + len(keys), dtype=np.uint64)
            entries[start : start + _BLOCK] = keys.astype(np.uint64) << 32 | numbers
        entries.sort()
        return entries

    def _compare_neighbours(self, entries: NDArray[np.uint64]) -> None:
        keys, numbers = entries >> 32, entries.astype(np.uint32)
        for gap in range(1, _NEIGHBOURS + 1):
            places = np.flatnonzero(keys[gap:] == keys[:-gap])
            later, earlier = numbers[places + gap], numbers[places]
            distances = self._distances_between(later, earlier)
            chosen = np.flatnonzero(distances < _FAR)
            chosen = chosen[distances[chosen] < self._distances[later[chosen]]]
            chosen = chosen[self._are_confirmed(later[chosen], earlier[chosen])]
            self._nearest[later[chosen]] = earlier[chosen]
            self._distances[later[chosen]] = distances[chosen]

    def _are_confirmed(self, later: NDArray[Any], earlier: NDArray[Any]) -> NDArray[np.bool_]:
        """Tell, for pairs of similar landmarks, whether their clips have another such pair."""
        clips, other_clips = self._clips[later], self._clips[earlier]
        offsets = self._frames[earlier] - self._frames[later]
        confirmed = self.counts[clips] <= _FEW
        for step, other_step in _BESIDE:
            own = (later.astype(np.int64) + step) % len(self._frames)
            other = (earlier.astype(np.int64) + other_step) % len(self._frames)
            pairs = np.flatnonzero(abs(self._frames[other] - self._frames[own] - offsets) <= JITTER)
            own, other = own[pairs], other[pairs]
            in_clips = (self._clips[own] == clips[pairs]) & (
                self._clips[other] == other_clips[pairs]
            )
            confirmed[pairs] |= in_clips & (self._distances_between(own, other) < _FAR_IN_PLACE)
        return np.asarray(confirmed & (clips != other_clips))
