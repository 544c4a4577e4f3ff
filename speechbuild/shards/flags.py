"""Finds the samples that are kept but deserve a look: repeats, and lengths not as stated."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from speechbuild.dataset.format import FLAGGED, is_training_split, read_flagged
from speechbuild.digests import hash_point, repeated_values
from speechbuild.drops import origin_order
from speechbuild.job.run import Run
from speechbuild.sources.locations import load_locations
from speechbuild.sources.rows import Row

# Stated durations are rounded, and decoders differ over a codec's padding.
_SLACK_SECONDS, _SLACK_SHARE = 0.1, 0.01
# A little more audio than stated seldom has more words. Whole seconds may have been rounded down.
_SURPLUS_SECONDS = 0.5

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
    "longer_than_stated": "much more audio than the source states",
}


class FlaggedLine(Struct, frozen=True, gc=False):
    """A line of flagged.jsonl."""

    id: str
    source: str
    origin: str
    split: str
    reason: str
    detail: str


class _Repeat(NamedTuple):
    """One of a group of like samples. The lowest goes unflagged, so a test set stays whole."""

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
        """Note a partition's rows, and flag those whose length is not what their source states."""
        for name, trait in _TRAITS.items():
            self._numbers[name].extend(hash_point(name, trait(row)) for row in rows)
        locations = load_locations(self._run.paths, partition)
        for row in rows:
            stated = locations.stated_durations.get(row.root_key)
            if not (stated and row.decoded_seconds) or row.span.offset or row.span.duration:
                continue
            if stated - row.decoded_seconds > _SLACK_SECONDS + _SLACK_SHARE * stated:
                reason = "shorter_than_stated"
            elif row.decoded_seconds - stated > _surplus_allowed(stated):
                reason = "longer_than_stated"
            else:
                continue
            place = row.id, row.source, locations.origins[row.root_key], row.split
            detail = f"{row.decoded_seconds:.3f} s decode, and the source states {stated:.3f} s"
            self._lines.append(FlaggedLine(*place, reason, detail))

    def finish(self, rows_of: Callable[[int], Iterable[Row]]) -> list[FlaggedLine]:
        """Return the lines of flagged.jsonl. `rows_of` gives a partition's rows again."""
        repeated = {
            name: repeated_values(np.frombuffer(numbers, np.uint64))
            for name, numbers in self._numbers.items()
        }
        if any(repeated.values()):
            for (name, _), repeats in self._group(repeated, rows_of).items():
                self._lines += _all_but_one(name, *sorted(repeats))
        return sorted(
            self._lines,
            key=lambda line: (origin_order(line.origin), line.source, line.id, line.reason),
        )

    def _group(
        self, repeated: dict[str, set[int]], rows_of: Callable[[int], Iterable[Row]]
    ) -> dict[tuple[str, str], list[_Repeat]]:
        """Return the samples that share a trait, by its name and its value."""
        groups = defaultdict(list)
        for partition in self._run.partitions:
            origins = load_locations(self._run.paths, partition).origins
            for row in rows_of(partition):
                for name, trait in _TRAITS.items():
                    if hash_point(name, trait(row)) in repeated[name]:
                        trains = is_training_split(row.split)
                        repeat = _Repeat(
                            trains, row.split, row.source, row.id, origins[row.root_key]
                        )
                        groups[name, trait(row)].append(repeat)
        return groups


def _surplus_allowed(stated: float) -> float:
    """Return the seconds by which a clip may be longer than stated without being flagged."""
    if stated.is_integer():
        return 1 + _SLACK_SECONDS + _SLACK_SHARE * stated
    return _SURPLUS_SECONDS + _SLACK_SHARE * stated


def _all_but_one(trait: str, first: _Repeat, *others: _Repeat) -> Iterator[FlaggedLine]:
    for other in others:
        reason = f"same_{trait}"
        if other.split != first.split:
            reason += "_across_splits"
        detail = f"as {first.id!r} at {first.origin}, in the split {first.split!r}"
        yield FlaggedLine(other.id, other.source, other.origin, other.split, reason, detail)


def flag_warnings(folder: Path, description: dict[str, Any]) -> Iterator[str]:
    """Yield a warning for each reason, the gravest first, with its first case."""
    counts, cases = description["flagged"], dict[str, str]()
    for line in read_flagged(folder):
        cases.setdefault(line["reason"], f"{line['origin']}: {line['detail']}")
        if len(cases) == len(counts):
            break
    for reason, words in _WORDS.items():
        if reason in cases:
            count = counts[reason]
            subject = "1 utterance has" if count == 1 else f"{count:,} utterances have"
            yield f"{subject} {words} (see {FLAGGED}). At {cases[reason]}"
