"""`where=`: selects samples by the columns of the index."""

import warnings
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from speechbuild.errors import DatasetError, suggest

_BOUNDS = {"min": pc.greater_equal, "max": pc.less_equal}
_TRUTHS = {True: ("true", "yes", "on", "t", "y", "1"), False: ("false", "no", "off", "f", "n", "0")}
# A short list was typed, and may have a slip.
_MOST_CHECKED = 100


def select(index: pa.Table, where: Any) -> pa.Table:
    if isinstance(where, pc.Expression):
        try:
            return index.filter(where)
        except pa.ArrowException as error:
            raise DatasetError(f"where: {str(error).partition(' in ')[0]}") from None
    if not isinstance(where, Mapping):
        raise TypeError(f"`where` should be a dict or a pyarrow expression, not {where!r:.60}")
    for name, condition in where.items():
        column = column_of(index, name, "where")
        tests = condition if isinstance(condition, Mapping) else {"is": condition}
        for test, value in tests.items():
            try:
                index = index.filter(_passes(column, test, value))
            except (pa.ArrowException, TypeError, OverflowError):
                raise DatasetError(
                    f"where: {name} is {column.type}, and cannot be compared with {value!r:.60}"
                ) from None
            column = index[name]
    return index


def column_of(index: pa.Table, name: str, asker: str) -> pa.ChunkedArray:
    if name not in index.column_names:
        hint = suggest(name, set(index.column_names) - {"members"})
        raise DatasetError(f"{asker}: the index has no column {name!r}. {hint}")
    return index[name]


def _passes(column: pa.ChunkedArray, test: str, value: Any) -> pa.ChunkedArray:
    if test in _BOUNDS:
        return _BOUNDS[test](column, value)
    if test not in ("is", "not"):
        raise DatasetError(f"where: {test!r} is no test. Choose from: is, not, min, max.")
    is_one = isinstance(value, str) or not hasattr(value, "__iter__")
    values = [value] if is_one else list(value)
    if pa.types.is_string(column.type) and values and all(type(each) is bool for each in values):
        # A table has only text.
        spellings = pa.array([word for each in values for word in _TRUTHS[each]])
        found = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), spellings)
        return found if test == "is" else pc.invert(found)
    if pa.types.is_string(column.type):
        # Speaker 12 is the speaker "12".
        values = [None if each is None else str(each) for each in values]
    found = pc.is_in(column, pa.array(values).cast(column.type))
    if test == "is" and 1 < len(values) <= _MOST_CHECKED:
        present = set(pc.unique(column.filter(found)).to_pylist())
        for lacking in (each for each in values if each not in present):
            warnings.warn(f"where: no sample has {lacking!r}", stacklevel=6)
    return found if test == "is" else pc.invert(found)
