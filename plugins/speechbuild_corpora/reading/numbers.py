"""Numbers that are written as text, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

# Not 007, nor more digits than a float holds: those are names.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?([eE][-+][0-9]{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
# What pandas, R and spreadsheets write for a gap.
_GAPS = frozenset({"NaN", "nan", "NA", "N/A", "n/a", "#N/A", "null", "NULL"})
_GROUPED = re.compile(r"[0-9]{1,3}([.,\s])(?:[0-9]{3}\1)*[0-9]{3}(?!\1)[.,][0-9]+")


def seconds(value: Any, column: str, comma_is_decimal: bool = False) -> float | None:
    """Parse a cell as seconds. Return None if it is empty, and raise ValueError if malformed."""
    if value in (None, ""):
        return None
    text = str(value).strip()
    grouped = _GROUPED.fullmatch(text)
    if grouped:
        text = text.replace(grouped[1], "")
    if "," in text and not comma_is_decimal and _MAYBE_THOUSANDS.fullmatch(text):
        raise ValueError(f"{column} {text} could have a decimal comma or a comma for thousands")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{column} should be a number of seconds, not {value!r:.60}") from None


def stated_seconds(value: Any, comma_is_decimal: bool = False) -> float | None:
    """Parse a whole file's duration, or return None. It is only a note, so it drops no row."""
    try:
        amount = value if type(value) is float else seconds(value, "", comma_is_decimal)
    except ValueError:
        return None
    return amount if amount and 0 < amount < math.inf else None


class NumberColumns:
    """Learns which of a table's columns hold only numbers, and what a comma means in them."""

    def __init__(
        self, rows: Iterable[Mapping[str, str]], names: Collection[str], comma_is_decimal: bool
    ) -> None:
        whole, numeric = set(names), set(names)
        with_number: set[str] = set()
        with_decimal_comma: set[str] = set()
        with_ambiguous_comma: set[str] = set()
        if not names:
            # This spares a pass over the table.
            rows = ()
        for row in rows:
            for name in names:
                cell = row.get(name)
                if not cell or cell in _GAPS:
                    continue
                with_number.add(name)
                found = _NUMBER.fullmatch(cell)
                if not found:
                    numeric.discard(name)
                elif found[2] or found[3]:
                    whole.discard(name)
                    if _MAYBE_THOUSANDS.fullmatch(cell):
                        with_ambiguous_comma.add(name)
                    elif "," in cell:
                        with_decimal_comma.add(name)
        self.comma_is_decimal = comma_is_decimal or bool(with_decimal_comma & numeric)
        if not self.comma_is_decimal:
            numeric -= with_ambiguous_comma
        self._types = {name: int if name in whole else float for name in numeric & with_number}

    def value(self, name: str, cell: str) -> Any:
        """Return a cell as a number if its column holds only numbers. An empty cell is None."""
        if not cell or (cell in _GAPS and name in self._types):
            return None
        if name in self._types:
            return self._types[name](cell.replace(",", "."))
        return cell
