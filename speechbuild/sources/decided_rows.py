"""Finds the rows that each decision of a review is about, and gives it to them to carry."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from speechbuild.decisions.file import Decision, Decisions
from speechbuild.decisions.rulings import (
    SAME_SECONDS,
    ClipDecision,
    Expectation,
    Ruling,
    Stretch,
    fit_of,
    stretch,
)
from speechbuild.decisions.speakers import SpeakerNames
from speechbuild.digests import digest_of, number_of
from speechbuild.errors import RecipeError
from speechbuild.job.review import ReviewPoint
from speechbuild.sources.corrections import texts_of
from speechbuild.sources.locations import LocatedRow
from speechbuild.sources.reviewed_rows import rename_digest, reviewed
from speechbuild.sources.row_table import RowTable
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import key_number

_ROWS_HELD = 4096
_WHOLE_FILE = (0.0, 1e9)


def attach_decisions(table: RowTable, decisions: Decisions, start: ReviewPoint) -> None:
    """Give each row its decisions, and apply those that need no step."""
    if not decisions.lines:
        return
    names, finder = SpeakerNames(decisions.lines), _RowFinder(table)
    expected = [Expectation(at, rename_digest(name), name) for at, name in names.expected.items()]
    rejected = {(drop.source, drop.id) for drop in table.rejected}
    pending: dict[int, list[ClipDecision]] = defaultdict(list)
    for line, decision in decisions.lines.items():
        if not decision.is_about_a_clip:
            continue
        try:
            numbers, has_new_audio = finder.find(decision)
        except ValueError as error:
            raise RecipeError(f"{decisions.path}:{line}: {error}") from None
        is_gone = not numbers and (decision.source, decision.row or decision.id) in rejected
        if is_gone and decision.action == "drop":
            continue
        own = number_of(digest_of(replace(decision, at=None, note=None)))
        expected.append(Expectation(line, own, decision.id or "", has_new_audio))
        value = names.given.get(line, decision.text)
        for number in numbers:
            name, span = _clip_in(finder.row(number), decision, is_alone=len(numbers) == 1)
            is_cut = bool(decision.row)
            carried = ClipDecision(own, decision.action, name, span, is_cut, value, decision.was)
            pending[number].append(carried)

    def decided(number: int, located: LocatedRow) -> LocatedRow:
        row = located.row
        if number in pending:
            row = replace(row, ruling=Ruling(row.id, tuple(pending[number])))
        row = reviewed(row, start)
        return located if row is located.row else replace(located, row=row)

    table.rewrite(range(len(table)) if start.renames else sorted(pending), decided)
    table.expected_decisions = expected


def row_ids_in(decision: Decision) -> Iterator[str]:
    """Yield the ids that a decision's row may have. A line written by hand may lack `row`."""
    name = decision.row or decision.id or ""
    yield name
    yield unicodedata.normalize("NFC", name)
    if decision.row is None and decision.recording is None:
        yield from (name[:end] for end in range(len(name) - 1, 0, -1) if not name[end].isalnum())


def _clip_in(row: Row, decision: Decision, *, is_alone: bool) -> tuple[str, Stretch | None]:
    """Return the id and the stretch of a decision's clip, for a row that may have got a new id."""
    name = decision.id or ""
    if decision.span or row.id == name:
        return name, decision.span
    if decision.row:
        return row.id + name.removeprefix(decision.row), None
    if decision.recording is None:
        return unicodedata.normalize("NFC", name), None
    if is_alone and not (row.span.offset or row.span.duration):
        return row.id, None
    return name, _WHOLE_FILE


class _RowFinder:
    """Looks rows up by their ids, and by their audio where an id has changed."""

    def __init__(self, table: RowTable) -> None:
        self._sources = list(table.totals)
        traits = table.gather_traits("key", "recording")
        self._by_key, self._by_recording = _Lookup(traits["key"]), _Lookup(traits["recording"])
        #: The texts that earlier lines gave to rows with new audio.
        self._corrections: set[tuple[int, str | None]] = set()
        self.row = lru_cache(_ROWS_HELD)(lambda number: table[number].row)

    def find(self, decision: Decision) -> tuple[list[int], bool]:
        """Return the numbers of a decision's rows, and whether those have other audio now."""
        named = self._named_by(decision)
        if decision.recording is None:
            return named, False
        recording = number_of(decision.recording)
        own = [each for each in named if number_of(self.row(each).span.digest) == recording]
        # Rows may overlap, so other rows count only for what the row of that id lacks.
        lacking = [decision.span or _WHOLE_FILE]
        if own:
            lacking = _outside(self.row(own[0]), decision.span) if decision.span else []
            if not lacking:
                return own, False
        same_audio = self._by_recording.find(recording)
        if same_audio:
            others = [at for at in same_audio if _meets(self.row(at), decision.channel, lacking)]
            return own + others, False
        named = [each for each in named if self._may_be_a_new_take(each, decision)]
        return named, bool(named)

    def _may_be_a_new_take(self, number: int, decision: Decision) -> bool:
        """Tell whether a correction holds for a row with new audio: not if its text is new too."""
        texts = texts_of(self.row(number)).values()
        is_known = decision.was in texts or (number, decision.was) in self._corrections
        if decision.was and texts and not (is_known or decision.row):
            return False
        self._corrections.add((number, decision.text))
        return True

    def _named_by(self, decision: Decision) -> list[int]:
        sources = [decision.source] if decision.source else self._sources
        for name in row_ids_in(decision):
            found = [at for each in sources for at in self._by_key.find(key_number(each, name))]
            if len(found) > 1:
                raise ValueError(f"several sources have the id {name!r}. Give the `source`.")
            if found:
                return found
        return []


class _Lookup:
    def __init__(self, values: NDArray[np.uint64]) -> None:
        self._order = np.argsort(values, kind="stable")
        self._values = values[self._order]

    def find(self, value: int) -> list[int]:
        """Return the numbers of the rows that have a value."""
        first = self._values.searchsorted(np.uint64(value))
        stop = self._values.searchsorted(np.uint64(value), "right")
        return list(self._order[first:stop].tolist())


def _outside(row: Row, decided: Stretch) -> list[Stretch]:
    """Return the parts of a stretch that lie before and after a row."""
    (start, end), (first, last) = stretch(row.span.offset, row.span.duration), decided
    parts = (first, min(start, last)), (max(end, first), last)
    return [part for part in parts if part[1] - part[0] > min(SAME_SECONDS, (last - first) / 2)]


def _meets(row: Row, channel: int | None, stretches: list[Stretch]) -> bool:
    if None not in (row.span.channel, channel) and row.span.channel != channel:
        return False
    own = stretch(row.span.offset, row.span.duration)
    return any(fit_of(own, each) for each in stretches)
