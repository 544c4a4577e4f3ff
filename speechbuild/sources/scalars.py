"""Scalar fields: any JSON value, in the form that it has when read back from the cache."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from speechbuild.api.fields import tidy_fields
from speechbuild.dataset.format import RESERVED_FIELDS


def _unwrap(value: object) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


encode_scalars = msgspec.json.Encoder(enc_hook=_unwrap, order="sorted").encode


def as_json(value: Any, *, sort_keys: bool = True) -> Any:
    """Return a value as JSON gives it back: lists for tuples, and None for NaN and infinities."""
    encoded = encode_scalars(value) if sort_keys else msgspec.json.encode(value, enc_hook=_unwrap)
    return msgspec.json.decode(encoded)


def column_name(name: str) -> str:
    """Return the field for a source's column, which is moved aside if its name is reserved."""
    return f"source_{name}" if name in RESERVED_FIELDS else name


def tidy_columns(columns: dict[str, Any]) -> None:
    """Rename reserved columns, and tidy the texts and the speaker or raise ValueError."""
    for name in RESERVED_FIELDS.intersection(columns):
        columns[column_name(name)] = columns.pop(name)
    tidy_fields(columns)


def printable(text: str) -> str:
    """Return text with any lone surrogates escaped, since UTF-8 cannot hold them."""
    return text.encode(errors="backslashreplace").decode()
