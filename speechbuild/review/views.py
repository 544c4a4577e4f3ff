"""A view: the clips that a search and some filters leave, in some order."""

import operator
import unicodedata
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import polars as pl
from msgspec import Struct

from speechbuild.dataset import format
from speechbuild.review.clips import Clips, Mask, Numbers
from speechbuild.review.marks import Marks
from speechbuild.review.suspicion import Suspicion

#: Begins the key of a column that is a field, since a field may have any name.
FIELD = "."
#: The key of the column that orders the clips by suspicion.
WHY = "why"

_SORTED_AT_ONCE = 400
_OF_A_DROP = ("reason", "step", "origin")
_FIRST_FIELDS = ("id", "text")
_USUAL_FIELDS = ("duration", "speaker", "split")
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "is": operator.eq,
    "at_least": operator.ge,
    "at_most": operator.le,
    "above": operator.gt,
    "below": operator.lt,
}


class Filter(Struct, frozen=True, forbid_unknown_fields=True):
    column: str
    test: Literal["contains", "is", "is_not", "at_least", "at_most", "above", "below", "is_empty"]
    value: str = ""


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    search: str = ""
    show: Literal["all", "suspect", "kept", "dropped", "undecided", "decided"] = "all"
    filters: tuple[Filter, ...] = ()
    sort: str = WHY
    descending: bool = True


class View:
    """Some clips in an order. Only as many are sorted as have been asked for."""

    def __init__(self, is_shown: Mask, values: pl.Series, *, descending: bool) -> None:
        #: In ascending order.
        self.numbers = np.flatnonzero(is_shown)
        clips = pl.LazyFrame({"value": values, "is_shown": is_shown}).with_row_index("number")
        self._sorting = clips.filter("is_shown").sort(
            "value", "number", descending=[descending, False], nulls_last=True
        )
        self._first = self.numbers[:0]

    def __len__(self) -> int:
        return len(self.numbers)

    def first(self, count: int) -> Numbers:
        """Return the numbers of the first clips."""
        if min(count, len(self)) > len(self._first):
            wanted = max(_SORTED_AT_ONCE, 2 * count)
            first = self._sorting.head(wanted).collect(engine="streaming")
            self._first = first["number"].to_numpy().astype(np.intp)
        return self._first[:count]

    def place_of(self, is_wanted: Mask) -> int:
        """Return the place of the first of these clips, or 0 if the view has none of them."""
        if not (is_wanted.any() and is_wanted[self.numbers].any()):
            return 0
        count = _SORTED_AT_ONCE // 2
        while not is_wanted[self.first(count)].any():
            count *= 16
        return int(is_wanted[self.first(count)].argmax())


class Table:
    """Finds the clips of a query. It raises ValueError for a query that makes no sense."""

    def __init__(self, clips: Clips, suspicion: Suspicion) -> None:
        self._clips, self._suspicion = clips, suspicion
        first = [*_FIRST_FIELDS, *_USUAL_FIELDS, *format.scores_in(clips.info)]
        fields = [name for name in dict.fromkeys([*first, *clips.fields]) if name in clips.fields]
        keys = [FIELD + name for name in fields]
        keys[len(_FIRST_FIELDS) : len(_FIRST_FIELDS)] = [WHY]
        self._own = {name: clips.over_all(name) for name in _OF_A_DROP}
        self._own[WHY] = pl.Series("", suspicion.rank)
        self.keys = [*keys, *_OF_A_DROP]

    def column(self, key: str, marks: Marks) -> pl.Series:
        """Return a column's values, with the corrections."""
        if key not in self.keys:
            raise ValueError(f"this dataset has no column {key.removeprefix(FIELD)!r}")
        return self._own[key] if key in self._own else marks.column(key.removeprefix(FIELD))

    def select(self, query: Query, marks: Marks) -> View:
        """Return a query's clips."""
        is_shown = self._shown(query.show, marks).copy()
        for each in query.filters:
            is_shown &= _passing(self.column(each.column, marks), each)
        search = query.search.strip()
        if search:
            texts, ids = marks.column("text"), self._clips.fields["id"]
            is_shown &= _containing(search, texts, ids)
        return View(is_shown, self.column(query.sort, marks), descending=query.descending)

    def _shown(self, show: str, marks: Marks) -> Mask:
        clips = self._clips
        masks: dict[str, Mask] = {
            "all": np.ones(len(clips), bool),
            "suspect": self._suspicion.is_suspect,
            "kept": clips.is_kept,
            "dropped": ~clips.is_kept,
            "undecided": ~marks.is_decided & clips.is_decidable,
            "decided": marks.is_decided,
        }
        return masks[show]


def _containing(text: str, *columns: pl.Series) -> Mask:
    """Return which clips have a text in one of these columns, in any case."""
    pattern = "(?i)" + pl.escape_regex(unicodedata.normalize("NFC", text))
    frame = pl.LazyFrame({str(number): column for number, column in enumerate(columns)})
    found = pl.any_horizontal(pl.all().cast(pl.String).str.contains(pattern))
    # This engine divides the rows among the cores.
    return _mask(frame.select(found).collect(engine="streaming").to_series())


def _passing(values: pl.Series, wanted: Filter) -> Mask:
    if wanted.test == "contains":
        return _containing(wanted.value, values)
    if wanted.test == "is_empty":
        return ~_mask(values.cast(pl.String) != "")
    value: str | float = unicodedata.normalize("NFC", wanted.value.strip())
    if values.dtype.is_numeric() or wanted.test not in ("is", "is_not"):
        # A table's cells are text, also where they hold numbers.
        values, value = values.cast(pl.Float64, strict=False), _number(wanted.value)
    else:
        values = values.cast(pl.String)
    if wanted.test == "is_not":
        return ~_mask(values == value)
    return _mask(_COMPARISONS[wanted.test](values, value))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a number, such as 2.5") from None


def _mask(tests: pl.Series) -> Mask:
    return tests.fill_null(False).to_numpy()
