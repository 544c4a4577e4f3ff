"""Gives each clip the earlier clip of which it is a copy."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from speechbuild_curation.duplicates.comparison import Overlap, compare
from speechbuild_curation.duplicates.fingerprint import JITTER, Levels
from speechbuild_curation.duplicates.index import LandmarkIndex

#: Of two copies, one has this share of its sound in the other, and the other has the second share.
_MOST, _MUCH = 0.8, 0.65
#: A clip with less than this share of its sound in another has sound of its own.
_ALL = 0.97
_MAX_CANDIDATES = 4
#: The least weight of a candidate's votes, for each landmark of the smaller clip.
_WEIGHT_PER_LANDMARK = 1


class Grouping:
    """Groups clips, which are numbered from the best to the worst, under the best of each group.

    Each member is compared with its group's leader itself. So a chain of clips, each of which
    overlaps the next, does not become one group.
    """

    def __init__(
        self, index: LandmarkIndex, levels_of: Callable[[int], Levels], held_out: Sequence[bool]
    ) -> None:
        self._index = index
        self._levels_of = levels_of
        self._held_out = held_out
        #: For each member, its leader and the leader's frame at which the member starts.
        self._members: dict[int, tuple[int, int]] = {}
        #: For each leader, the members that have sound beyond it.
        self._longer: dict[int, list[int]] = defaultdict(list)
        self._jingles: set[int] = set()

    def find_leaders(self) -> dict[int, int]:
        """Return the leader of each clip that is a copy."""
        for clip in self._index.voters():
            self._place(clip)
        return {clip: leader for clip, (leader, _) in self._members.items()}

    def _place(self, clip: int) -> None:
        candidates = self._candidates(clip)
        if not candidates:
            return
        levels = self._levels_of(clip)
        for leader, offset in candidates:
            overlap = compare(levels, self._levels_of(leader), offset)
            if overlap is None or not self._is_copy(clip, leader, overlap):
                continue
            if overlap.own_share < _ALL:
                if leader in self._jingles:
                    continue
                if self._differs_from_longer_members(levels, leader, offset):
                    self._dissolve(leader)
                    self._place(clip)
                    return
                self._longer[leader].append(clip)
            self._members[clip] = leader, offset
            return

    def _candidates(self, clip: int) -> list[tuple[int, int]]:
        """Return the leaders that the clip's landmarks point to, each with an offset."""
        totals: dict[int, int] = defaultdict(int)
        votes = defaultdict(list)
        for other, offset, weight in self._index.votes_of(clip):
            leader, start = self._members.get(other, (other, 0))
            totals[leader] += weight
            votes[leader].append((start + offset, weight))
        counts, found = self._index.counts, []
        for leader in sorted(totals, key=lambda each: -totals[each])[:_MAX_CANDIDATES]:
            if totals[leader] >= _WEIGHT_PER_LANDMARK * int(min(counts[clip], counts[leader])):
                offset = _best_offset(votes[leader])
                if self._index.may_match(clip, leader, offset):
                    found.append((leader, offset))
        return found

    def _is_copy(self, clip: int, leader: int, overlap: Overlap) -> bool:
        lesser, greater = sorted([overlap.own_share, overlap.other_share])
        # An excerpt is a clip in its own right, but it leaks as much as a copy does.
        leaks = self._held_out[leader] and not self._held_out[clip]
        return overlap.agrees and greater >= _MOST and (leaks or lesser >= _MUCH)

    def _differs_from_longer_members(self, levels: Levels, leader: int, offset: int) -> bool:
        """Tell whether clips that hold the leader differ around it, which makes it a jingle."""
        for member in self._longer[leader][-_MAX_CANDIDATES:]:
            between = offset - self._members[member][1]
            overlap = compare(levels, self._levels_of(member), between)
            if overlap is not None and overlap.contradicts:
                return True
        return False

    def _dissolve(self, jingle: int) -> None:
        """Place anew the members that only share a jingle with their leader."""
        self._jingles.add(jingle)
        members = self._longer.pop(jingle)
        for member in members:
            del self._members[member]
        for member in members:
            self._place(member)


def _best_offset(votes: list[tuple[int, int]]) -> int:
    """Return the offset with the most weight at it and around it."""
    weights: dict[int, int] = defaultdict(int)
    for offset, weight in votes:
        weights[offset] += weight

    def support(offset: int) -> tuple[int, int]:
        around = range(offset - JITTER, offset + JITTER + 1)
        return sum(weights.get(each, 0) for each in around), weights[offset]

    return max(weights, key=support)
