"""Finds the samples that are kept but deserve a look: repeats, and clips shorter than stated."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from speechbuild.dataset.format import FLAGGED, read_flagged
from speechbuild.digests import position_of, repeated_values
from speechbuild.engine.drops import FlaggedLine, by_origin
from speechbuild.engine.rows import Row
from speechbuild.engine.run import Run

# Stated durations are rounded, and decoders differ over a codec's padding.
_SLACK_SECONDS, _SLACK_SHARE = 0.1, 0.01

_TRAITS: dict[str, Callable[[Row], str]] = {
    "audio": lambda row: row.blobs["audio"].digest,
    "id": lambda row: row.id,
}
_WORDS = {
    "same_audio_across_splits": "the same audio as one in another split",
    "same_id_across_splits": "the same id as one in another split",
    "same_audio": "the same audio as another",
    "same_id": "the same id as one of another source",
    "shorter_than_stated": "less audio than the source states",
}


class _Member(NamedTuple):
    """In the order in which one of a group goes unflagged. A test set should stay as it is."""

    trains: bool
    split: str
    source: str
    id: str
    origin: str


class Flagger:
    """Holds two numbers for each sample, and goes back for the rows whose numbers repeat."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._numbers = {name: array("Q") for name in _TRAITS}
        self._lines: list[FlaggedLine] = []

    def add(self, rows: Sequence[Row], partition: int) -> None:
        for name, trait in _TRAITS.items():
            self._numbers[name].extend(position_of(name, trait(row)) for row in rows)
        whereabouts = self._run.whereabouts(partition)
        for row in rows:
            stated = whereabouts.stated_durations.get(row.root)
            if not (stated and row.decoded) or row.span.offset or row.span.duration:
                continue
            if stated - row.decoded > _SLACK_SECONDS + _SLACK_SHARE * stated:
                place = row.id, row.source, whereabouts.origins[row.root], row.split
                detail = f"{row.decoded:.3f} s decode, and the source states {stated:.3f} s"
                self._lines.append(FlaggedLine(*place, "shorter_than_stated", detail))

    def finish(self, rows_of: Callable[[int], Iterable[Row]]) -> list[FlaggedLine]:
        repeated = {
            name: repeated_values(np.frombuffer(numbers, np.uint64))
            for name, numbers in self._numbers.items()
        }
        groups: dict[tuple[str, str], list[_Member]] = defaultdict(list)
        for partition in self._run.partitions if any(repeated.values()) else ():
            origins = self._run.whereabouts(partition).origins
            for row in rows_of(partition):
                for name, trait in _TRAITS.items():
                    if position_of(name, trait(row)) in repeated[name]:
                        place = row.split, row.source, row.id, origins[row.root]
                        member = _Member(row.split.startswith("train"), *place)
                        groups[name, trait(row)].append(member)
        for (name, _), members in groups.items():
            self._lines += _all_but_one(name, *sorted(members))
        return sorted(self._lines, key=lambda line: (by_origin(line), line.reason))


def _all_but_one(trait: str, first: _Member, *others: _Member) -> Iterator[FlaggedLine]:
    for other in others:
        reason = f"same_{trait}{'_across_splits' * (other.split != first.split)}"
        detail = f"as {first.id!r} at {first.origin}, in the split {first.split!r}"
        yield FlaggedLine(other.id, other.source, other.origin, other.split, reason, detail)


def flag_warnings(folder: Path, description: dict[str, Any]) -> Iterator[str]:
    """One for each reason, the gravest first, with its first case."""
    counts, cases = description["flagged"], dict[str, str]()
    for line in read_flagged(folder, description):
        cases.setdefault(line["reason"], f"{line['origin']}: {line['detail']}")
        if len(cases) == len(counts):
            break
    for reason, words in _WORDS.items():
        if reason in cases:
            count = counts[reason]
            subject = "1 utterance has" if count == 1 else f"{count:,} utterances have"
            yield f"{subject} {words} (see {FLAGGED}). At {cases[reason]}"
