"""Finds the rows that each decision of a review is about, and gives it to them to carry."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from speechbuild.decisions.file import Decision, Decisions
from speechbuild.decisions.rulings import ClipDecision, Expectation, Ruling, fit_of, stretch
from speechbuild.decisions.speakers import SpeakerNames
from speechbuild.digests import digest_of, number_of
from speechbuild.errors import RecipeError
from speechbuild.job.review import ReviewPoint
from speechbuild.sources.reviewed_rows import TEXTS, rename_number, reviewed
from speechbuild.sources.row_table import RowTable
from speechbuild.sources.rows import Row
from speechbuild.sources.sample_digests import key_number

_ROWS_HELD = 4096


def attach_decisions(table: RowTable, decisions: Decisions, start: ReviewPoint) -> None:
    """Give each row its decisions, and apply those that need no step."""
    if not decisions.lines:
        return
    names, finder = SpeakerNames(decisions.lines), _RowFinder(table)
    expected = [Expectation(at, rename_number(name), name) for at, name in names.expected.items()]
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
            name = _id_now(decision, finder.row(number))
            carried = ClipDecision(own, decision.action, name, decision.span, value, decision.was)
            pending[number].append(carried)

    for number in range(len(table)) if start.renames else pending:
        located = table[number]
        row = located.row
        if number in pending:
            row = replace(row, ruling=Ruling(row.id, tuple(pending[number])))
        row = reviewed(row, start)
        if row is not located.row:
            table[number] = replace(located, row=row)
    table.expected_decisions = expected


def row_ids_in(decision: Decision) -> Iterator[str]:
    """Yield the ids that a decision's row may have. A line written by hand may lack `row`."""
    name = decision.row or decision.id or ""
    yield name
    yield unicodedata.normalize("NFC", name)
    if decision.row is None and decision.recording is None:
        yield from (name[:end] for end in range(len(name) - 1, 0, -1) if not name[end].isalnum())


def _id_now(decision: Decision, row: Row) -> str:
    """Return the id of a decision's clip, whose row may have got a new id."""
    name = decision.id or ""
    if decision.row:
        return row.id + name.removeprefix(decision.row)
    if decision.recording or row.id == name:
        return row.id
    return unicodedata.normalize("NFC", name)


class _RowFinder:
    """Looks rows up by their ids, and by their audio where an id has changed."""

    def __init__(self, table: RowTable) -> None:
        self._sources = list(table.totals)
        self._by_key = _Lookup(table.traits["key"])
        self._by_recording = _Lookup(table.traits["recording"])
        self.row = lru_cache(_ROWS_HELD)(lambda number: table[number].row)

    def find(self, decision: Decision) -> tuple[list[int], bool]:
        """Return the numbers of a decision's rows, and whether those have other audio now."""
        named = self._named_by(decision)
        if decision.recording is None:
            return named, False
        recording = number_of(decision.recording)
        for number in named:
            row = self.row(number)
            if number_of(row.span.digest) == recording and _holds(row, decision):
                return named, False
        same_audio = self._by_recording.find(recording)
        if same_audio:
            return [each for each in same_audio if _meets(self.row(each), decision)], False
        named = [each for each in named if _may_be_a_new_take(self.row(each), decision)]
        return named, bool(named)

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


def _holds(row: Row, decision: Decision) -> bool:
    """Tell whether a row has most of a decision's stretch. Numbered cues may have shifted."""
    if decision.span is None:
        return True
    (start, end), (first, last) = stretch(row.span.offset, row.span.duration), decision.span
    return min(end, last) - max(start, first) > (last - first) / 2


def _meets(row: Row, decision: Decision) -> bool:
    if None not in (row.span.channel, decision.channel) and row.span.channel != decision.channel:
        return False
    own = stretch(row.span.offset, row.span.duration)
    return decision.span is None or fit_of(own, decision.span) is not None


def _may_be_a_new_take(row: Row, decision: Decision) -> bool:
    """Tell whether a correction may be about a row whose audio changed: not if its text did too."""
    texts = [row.scalars[name] for name in TEXTS if row.scalars.get(name)]
    return bool(decision.row or not decision.was or not texts or decision.was in texts)
