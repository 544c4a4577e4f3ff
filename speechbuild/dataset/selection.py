"""`where=`: selects samples by the columns of the index."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from speechbuild.errors import DatasetError, suggest

_BOUNDS = {"min": pc.greater_equal, "max": pc.less_equal}
_BOOLEAN_SPELLINGS = {
    True: ("true", "yes", "on", "t", "y", "1"),
    False: ("false", "no", "off", "f", "n", "0"),
}
# A list up to this long was probably typed, so a value in it that matches nothing gets a warning.
_LONGEST_TYPED_LIST = 100


def select_rows(index: pa.Table, where: Any) -> pa.Table:
    """Return the rows that pass `where`: conditions by column, or a pyarrow expression."""
    if isinstance(where, pc.Expression):
        try:
            return index.filter(where)
        except pa.ArrowException as error:
            raise DatasetError(f"where: {str(error).partition(' in ')[0]}") from None
    if not isinstance(where, Mapping):
        raise TypeError(f"`where` should be a dict or a pyarrow expression, not {where!r:.60}")
    for name, condition in where.items():
        column = index[require_name(index.column_names, name, "where")]
        tests = condition if isinstance(condition, Mapping) else {"is": condition}
        for test, value in tests.items():
            try:
                index = index.filter(_passes(index[name], test, value))
            except (pa.ArrowException, TypeError, OverflowError):
                raise DatasetError(
                    f"where: {name} is {column.type}, and cannot be compared with {value!r:.60}"
                ) from None
    return index


def require_name(columns: Collection[str], name: str, option: str) -> str:
    """Return the name of one of the index's columns, or raise DatasetError about the option."""
    if name not in columns:
        hint = suggest(name, set(columns) - {"members"})
        raise DatasetError(f"{option}: the index has no column {name!r}. {hint}")
    return name


def _passes(column: pa.ChunkedArray, test: str, value: Any) -> pa.ChunkedArray:
    if test in _BOUNDS:
        return _BOUNDS[test](column, value)
    if test not in ("is", "not"):
        raise DatasetError(f"where: {test!r} is no test. Choose from: is, not, min, max.")
    is_single = isinstance(value, str) or not hasattr(value, "__iter__")
    values = [value] if is_single else list(value)
    if test == "is":
        return _is_among(column, values, warn_of_absent=1 < len(values) <= _LONGEST_TYPED_LIST)
    return pc.invert(_is_among(column, values, warn_of_absent=False))


def _is_among(column: pa.ChunkedArray, values: list[Any], warn_of_absent: bool) -> pa.ChunkedArray:
    if pa.types.is_string(column.type):
        if values and all(type(value) is bool for value in values):
            # A CSV file's booleans are text.
            spellings = [word for value in values for word in _BOOLEAN_SPELLINGS[value]]
            return pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), pa.array(spellings))
        # Speaker 12 is the speaker "12".
        values = [None if value is None else str(value) for value in values]
    matches = pc.is_in(column, pa.array(values).cast(column.type))
    if warn_of_absent:
        present = set(pc.unique(column.filter(matches)).to_pylist())
        for value in values:
            if value not in present:
                warnings.warn(f"where: no sample has {value!r}", stacklevel=7)
    return matches
