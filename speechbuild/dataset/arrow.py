"""Makes Arrow arrays without pandas.

Where pandas is installed, pyarrow imports it to convert any Python or NumPy value. That takes
longer than the index and the report of a small dataset.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_MOST_STRING_BYTES = 2**31 - 1


def table_of(rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    """Return what `pa.Table.from_pylist` does, for the types that `array_of` takes."""
    columns = [array_of([row.get(each.name) for row in rows], each.type) for each in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def array_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Return what `pa.array` does, for strings, booleans, signed numbers, lists and tuples.

    The values must be of that type. Lists and tuples may not be None.
    """
    if pa.types.is_list(kind):
        items = array_of(list(chain.from_iterable(values)), kind.value_type)
        return pa.ListArray.from_arrays(_offsets(values), items, kind)
    if pa.types.is_struct(kind):
        parts = [array_of([each[at] for each in values], part.type) for at, part in enumerate(kind)]
        return pa.StructArray.from_arrays(parts, fields=list(kind))
    if pa.types.is_string(kind):
        encoded = [(each or "").encode() for each in values]
        if sum(map(len, encoded)) > _MOST_STRING_BYTES:
            return pa.array(values, kind)
        buffers = [_offsets(encoded).buffers()[1], pa.py_buffer(b"".join(encoded))]
    elif pa.types.is_boolean(kind):
        buffers = [_bits([bool(each) for each in values])]
    else:
        family = "float" if pa.types.is_floating(kind) else "int"
        filled = [0 if each is None else each for each in values]
        buffers = [pa.py_buffer(np.array(filled, f"{family}{kind.bit_width}"))]
    is_valid = _bits([each is not None for each in values])
    return pa.Array.from_buffers(kind, len(values), [is_valid, *buffers])


def booleans_of(flags: NDArray[np.bool_]) -> pa.Array:
    """Return what `pa.array` does for a NumPy array of booleans."""
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, _bits(flags)])


def _offsets(values: Sequence[Any]) -> pa.Array:
    return array_of([0, *accumulate(map(len, values))], pa.int32())


def _bits(flags: list[bool] | NDArray[np.bool_]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.array(flags, bool), bitorder="little"))
