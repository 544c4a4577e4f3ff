"""Undoes the ways in which captions show the same words more than once."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from speechbuild_corpora.subtitles.blocks import Caption
from speechbuild_corpora.subtitles.markup import without_styling

#: Cues follow each other at once if they are less than these seconds apart.
_INSTANT = 0.05
_WORD_TIME = re.compile(r"<[\d:.]{5,}>")
_HIGHLIGHT = re.compile(r"<(u|b|font)\b")


class _Shown:
    """A caption, with the plain text of those of its lines that have any."""

    def __init__(self, caption: Caption) -> None:
        plain = [(line, without_styling(line)) for line in caption.lines]
        self.caption = caption
        self.marked = [line for line, text in plain if text]
        self.lines = [text for _, text in plain if text]
        self.begins_blank = bool(plain) and not plain[0][1]
        self.text = " ".join(self.lines)

    def follows(self, earlier: "_Shown") -> bool:
        """Tell whether it appears as the other disappears."""
        return abs(self.caption.start - earlier.caption.end) < _INSTANT


def unrolled(captions: Sequence[Caption]) -> tuple[list[Caption], bool]:
    """Return captions that have each word once, at the time when it is said.

    The flag tells whether they were of a running kind, whose cues end wherever the line is full.
    """
    shown = list(map(_Shown, captions))
    if _is_usual(_grows, shown):
        return _merged(shown, _grows), True
    if _rolls(shown):
        return _without_carried_lines(shown), True
    if _is_staggered(captions):
        return _ended_at_the_next(captions), True
    return _merged(shown, _moves_a_highlight), False


def _is_usual(test: Callable[[_Shown, _Shown], bool], shown: Sequence[_Shown]) -> bool:
    count = sum(test(*pair) for pair in pairwise(shown))
    return count > max(2, len(shown) / 2)


def _grows(earlier: _Shown, later: _Shown) -> bool:
    """Tell whether a cue is the one before it with more words, on as many lines."""
    is_longer = later.text.startswith(f"{earlier.text} ")
    return is_longer and later.follows(earlier) and not _carried(earlier, later)


def _moves_a_highlight(earlier: _Shown, later: _Shown) -> bool:
    """Tell whether a cue is the one before it with another word marked, as Whisper writes."""
    if later.text != earlier.text or later.marked == earlier.marked or not later.follows(earlier):
        return False
    return bool(_HIGHLIGHT.search("".join(earlier.marked + later.marked)))


def _merged(shown: Sequence[_Shown], replaces: Callable[[_Shown, _Shown], bool]) -> list[Caption]:
    """Return the captions, with one for each run in which a cue replaces the one before it."""
    kept = [each.caption for each in shown[:1]]
    for earlier, later in pairwise(shown):
        if replaces(earlier, later):
            kept[-1] = replace(kept[-1], end=later.caption.end, lines=later.caption.lines)
        else:
            kept.append(later.caption)
    return kept


def _rolls(shown: Sequence[_Shown]) -> bool:
    """Tell whether a file's lines move up. A line that is said twice is too rare to look so."""
    moves = holds = 0
    for earlier, later in pairwise(shown):
        count = _carried(earlier, later) if later.follows(earlier) else 0
        moves += 0 < count < len(later.lines)
        was_timed = count > 0 and _WORD_TIME.search(earlier.marked[-1]) is not None
        holds += was_timed or (count > 0 and _is_instant(later.caption))
    return holds > len(shown) / 10 or moves >= max(2, len(shown) / 4)


def _is_instant(caption: Caption) -> bool:
    return caption.end - caption.start < _INSTANT


def _carried(earlier: _Shown, later: _Shown) -> int:
    """Return how many of a cue's first lines are the last lines of the cue before it."""
    if later.begins_blank and not _is_instant(later.caption):
        return 0
    counts = [
        count
        for count in range(1, 1 + min(len(earlier.lines), len(later.lines)))
        if earlier.lines[-count:] == later.lines[:count]
        # Only a new line has the times of its words.
        and not _WORD_TIME.search(later.marked[count - 1])
    ]
    if counts and counts[-1] == len(later.lines):
        # Equal lines look the same after they have moved up.
        has_moved = len(counts) > 1 and not _is_instant(later.caption)
        if has_moved or not later.follows(earlier):
            counts.pop()
    return max(counts, default=0)


def _without_carried_lines(shown: Sequence[_Shown]) -> list[Caption]:
    kept = [shown[0].caption]
    for earlier, later in pairwise(shown):
        count = _carried(earlier, later)
        if count and count == len(later.lines):
            kept[-1] = replace(kept[-1], end=later.caption.end)
        elif later.caption.follows_a_fault and _is_instant(later.caption):
            # Its line was said during the cue that could not be read.
            kept.append(replace(later.caption, lines=[]))
        elif later.caption.follows_a_fault:
            kept.append(replace(later.caption, lines=later.marked[-1:]))
        else:
            kept.append(replace(later.caption, lines=later.marked[count:]))
    return kept


def _is_staggered(captions: Sequence[Caption]) -> bool:
    """Tell whether a cue stays until the next but one, as in the SRT that YouTube serves."""
    count = sum(
        abs(first.end - third.start) < _INSTANT < first.end - second.start
        for first, second, third in zip(captions, captions[1:], captions[2:], strict=False)
    )
    return count >= max(2, len(captions) / 3)


def _ended_at_the_next(captions: Sequence[Caption]) -> list[Caption]:
    kept = []
    for caption, following in pairwise(captions):
        if caption.start < following.start < caption.end:
            caption = replace(caption, end=following.start)
        kept.append(caption)
    return [*kept, captions[-1]]
