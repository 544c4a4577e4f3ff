"""Finds the samples that are kept but deserve a look: repeats, and lengths not as stated."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from speechbuild.dataset.format import FLAGGED, is_training_split, read_flagged
from speechbuild.digests import repeated_values
from speechbuild.drops import origin_order
from speechbuild.job.run import Run
from speechbuild.shards.tables import Table
from speechbuild.sources.locations import load_locations
from speechbuild.sources.partitioning import load_stated_durations
from speechbuild.sources.rows import Row
from speechbuild.steps.twins import look_up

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


def flag_samples(run: Run, tables: Sequence[Table]) -> list[FlaggedLine]:
    """Return the lines of flagged.jsonl. Only the rows that a table's numbers point to are read."""
    repeated = {
        name: repeated_values(table.read_details()[name] for table in tables) for name in _TRAITS
    }
    lines, groups = [], defaultdict(list)
    for partition, table in enumerate(tables):
        details = table.read_details()
        repeats = {name: np.flatnonzero(np.isin(details[name], repeated[name])) for name in _TRAITS}
        stated = load_stated_durations(run.paths, partition)
        mismatches = _mismatches(table, details["decoded"], stated)
        if not (mismatches or any(map(len, repeats.values()))):
            continue
        origins = load_locations(run.paths, partition).origins
        for row, cause in zip(table.read_rows(mismatches), mismatches.values(), strict=True):
            lines.append(FlaggedLine(row.id, row.source, origins[row.root_key], row.split, *cause))
        for name, trait in _TRAITS.items():
            for row in table.read_rows(repeats[name]):
                place = row.split, row.source, row.id, origins[row.root_key]
                groups[name, trait(row)].append(_Repeat(is_training_split(row.split), *place))
    for (name, _), group in groups.items():
        lines += _all_but_one(name, *sorted(group))
    return sorted(
        lines, key=lambda line: (origin_order(line.origin), line.source, line.id, line.reason)
    )


def _mismatches(
    table: Table, decoded: NDArray[np.float64], listed: NDArray[np.void]
) -> dict[int, tuple[str, str]]:
    """Return a reason and a detail for each sample whose length is not what its source states."""
    if not listed.size or not decoded.any():
        return {}
    places = look_up(table.read_digests()["row"], listed["row"])
    stated, is_known = listed["seconds"][places], (places >= 0) & (decoded != 0)
    surplus = np.where(stated % 1 == 0, 1 + _SLACK_SECONDS, _SURPLUS_SECONDS)
    is_short = stated - decoded > _SLACK_SECONDS + _SLACK_SHARE * stated
    is_long = decoded - stated > surplus + _SLACK_SHARE * stated
    return {
        number: (
            "shorter_than_stated" if is_short[number] else "longer_than_stated",
            f"{decoded[number]:.3f} s decode, and the source states {stated[number]:.3f} s",
        )
        for number in np.flatnonzero(is_known & (is_short | is_long)).tolist()
    }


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
