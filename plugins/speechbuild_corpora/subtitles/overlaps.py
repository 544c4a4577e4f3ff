"""Finds the cues in which two people speak."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from speechbuild_corpora.subtitles.cues import Cue

#: Times are rounded and padded, so texts that share no more seconds than this do not overlap.
_SLACK = 0.1
_HINT = "`overlaps: keep` would ship it"


def settle_overlaps(cues: Sequence[Cue], keep: bool) -> list[Cue]:
    """Return one channel's cues by their starts, with those of two voices marked or dropped.

    A turn without a text loses only the part that it shares.
    """
    cues = sorted(cues, key=lambda cue: (cue.start, cue.end, cue.speaker or ""))
    _drop_repeats(cues)
    if cues and cues[0].text is None:
        cues = _merged_turns(cues)
    others = _overlapping(cues)
    settled = []
    for at, cue in enumerate(cues):
        if cue.drop or not (cue.is_overlapped or others[at]):
            settled.append(cue)
        elif keep:
            settled.append(replace(cue, is_overlapped=True))
        elif cue.text is None:
            settled += _cut_around(cue, others[at])
        elif others[at]:
            settled.append(replace(cue, drop=_drop(cue, others[at][0])))
        else:
            settled.append(replace(cue, drop=("overlap", f"it has two people's lines; {_HINT}")))
    return settled


def _drop_repeats(cues: Sequence[Cue]) -> None:
    first: dict[object, Cue] = {}
    for cue in cues:
        twin = first.setdefault((cue.start, cue.end, cue.text, cue.speaker), cue)
        if twin is not cue:
            cue.drop = "repeated", f"line {twin.origin.line} has the same times and text"


def _merged_turns(cues: Sequence[Cue]) -> list[Cue]:
    """Return turns in which no speaker overlaps with that same speaker."""
    merged = []
    last: dict[str | None, Cue] = {}
    for cue in cues:
        earlier = last.get(cue.speaker)
        if cue.drop:
            merged.append(cue)
        elif cue.speaker and earlier and cue.start < earlier.end:
            earlier.end = max(earlier.end, cue.end)
        else:
            merged.append(cue)
            last[cue.speaker] = cue
    return merged


def _overlapping(cues: Sequence[Cue]) -> dict[int, list[Cue]]:
    """Return the cues that are heard during each cue, by their starts."""
    others: dict[int, list[Cue]] = defaultdict(list)
    sounding: list[int] = []
    for at, cue in enumerate(cues):
        if not cue.has_a_voice:
            continue
        slack = 0 if cue.text is None or cue.is_word else _SLACK
        sounding = [each for each in sounding if round(cues[each].end - cue.start, 6) > slack]
        for each in sounding:
            others[each].append(cue)
            others[at].append(cues[each])
        sounding.append(at)
    return others


def _cut_around(turn: Cue, others: Sequence[Cue]) -> Iterator[Cue]:
    """Yield a turn's stretches of one voice, and a dropped cue for each stretch between them."""
    position = turn.start
    for other in others:
        start, end = max(position, other.start), min(turn.end, other.end)
        if start > position:
            yield replace(turn, start=position, end=start)
        if end > start:
            shared = replace(turn, start=start, end=end)
            yield replace(shared, drop=_drop(shared, other))
            position = end
    if position < turn.end:
        yield replace(turn, start=position)


def _drop(cue: Cue, other: Cue) -> tuple[str, str]:
    seconds = min(cue.end, other.end) - max(cue.start, other.start)
    whose = f"{other.speaker} on " if other.speaker else ""
    return "overlap", f"it shares {seconds:.2f} s with {whose}line {other.origin.line}; {_HINT}"
