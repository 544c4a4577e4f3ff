"""Joins cues into sentences."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from speechbuild_corpora.subtitles.cues import Cue
from speechbuild_corpora.subtitles.markup import joined

#: The longest pauses in seconds that are joined across, between cues and between aligned words.
_PAUSE, _PAUSE_BETWEEN_WORDS = 1.0, 0.4
_CLOSING = "\"')]\u00bb\u00ab\u2019\u201c\u201d\u300d\u300f "
_STOPS = tuple(".!?\u2026\u3002\uff01\uff1f\u061f\u06d4\u0964\u0965\u0589\u1362")
_CLAUSE_ENDS = tuple(",;:-\u2013\u2014\u060c\u3001\uff0c\uff1b\uff1a")
_ABBREVIATION = re.compile(r"\b(Mrs?|Ms|Dr|Prof|St|Sra?|Mme|vs|e\.g|i\.e)\.$")


def join_cues(cues: Sequence[Cue], longest: float, only_words: bool) -> Iterator[Cue]:
    """Yield one channel's cues with each sentence as one, if it lasts at most `longest` seconds.

    The weakest boundaries go first. So a longer sentence is divided at a clause or a pause, and an
    edit moves no cut that is far from it.
    """
    boundaries = sorted(
        (_strength(earlier, later), at)
        for at, (earlier, later) in enumerate(pairwise(cues))
        if (not only_words or (earlier.is_word and later.is_word)) and _goes_on(earlier, later)
    )
    # For a cue at either end of a run, these give the other end.
    first, last = list(range(len(cues))), list(range(len(cues)))
    for _, at in boundaries:
        start, end = first[at], last[at + 1]
        if cues[end].end - cues[start].start <= longest:
            last[start], first[end] = end, start
    at = 0
    while at < len(cues):
        yield _as_one(cues[at : last[at] + 1])
        at = last[at] + 1


def _goes_on(earlier: Cue, later: Cue) -> bool:
    """Tell whether a cue continues the sentence of the cue before it."""
    if earlier.drop or later.drop or later.opens_turn:
        return False
    if later.speaker not in (None, earlier.speaker):
        return False
    if later.start - earlier.end > (_PAUSE_BETWEEN_WORDS if later.is_word else _PAUSE):
        return False
    text, following = earlier.text or "", (later.text or "").lstrip(".\u2026 ")
    if not text.rstrip(_CLOSING).endswith(_STOPS) or _ABBREVIATION.search(text):
        return True
    return text.endswith(("...", "\u2026")) and following[:1].islower()


def _strength(earlier: Cue, later: Cue) -> tuple[bool, float, float]:
    """Return how good a place for a cut a boundary is. A slow cue has a pause within its times."""
    text = (earlier.text or "").rstrip(_CLOSING)
    slowness = (earlier.end - earlier.start) / (len(text) or 1)
    return text.endswith(_CLAUSE_ENDS), round(later.start - earlier.end, 1), round(slowness, 6)


def _as_one(cues: Sequence[Cue]) -> Cue:
    if len(cues) == 1:
        return cues[0]
    text = None if cues[0].text is None else joined(cue.text or "" for cue in cues)
    end, is_overlapped = max(cue.end for cue in cues), any(cue.is_overlapped for cue in cues)
    return replace(cues[0], end=end, text=text, is_overlapped=is_overlapped)
