"""Makes one batch of tensors from samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from speechbuild.api.step import Array
from speechbuild.dataset.index import Index
from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import SampleDict

Batch = dict[str, Any]

#: What is assumed of an array that dataset.json does not describe, since a transform added it.
_UNDESCRIBED = {"time_axis": 0, "dtype": "float32"}


class Collator:
    """Pads arrays on every axis, makes integers int64, and keeps text in lists."""

    def __init__(
        self,
        dataset: DatasetReader,
        pad_values: Mapping[str, float] | None = None,
        fixed_lengths: Mapping[str, int] | None = None,
        declared: Sequence[Array] = (),
        copies: Mapping[str, str] | None = None,
    ) -> None:
        """`fixed_lengths` are for the fields that are padded to one length in every batch.

        `declared` are the arrays that transforms describe. `copies` has, for each copy of a stored
        array, the name of that array.
        """
        self._described = dict(dataset.info["fields"])
        for name, original in (copies or {}).items():
            self._described[name] = self._described[original]
        for array in declared:
            self._described[array.name] = {
                **self._described.get(array.name, _UNDESCRIBED),
                "time_axis": array.time_axis,
                "pad": array.pad,
            }
        self._fixed_lengths = fixed_lengths or {}
        self._pad_values = {name: field["pad"] for name, field in self._described.items()}
        for name, value in (pad_values or {}).items():
            _check_pad_value(name, value, self._described.get(name, _UNDESCRIBED)["dtype"])
            self._pad_values[name] = value
        # So that a column has one type in every batch, whichever values the batch has.
        self._column_types = {
            name: _type_in_batches(dataset.index_reader, name)
            for name in dataset.column_names
            if name not in dataset.numberings
        }

    def __call__(self, samples: Sequence[SampleDict]) -> Batch:
        batch: Batch = {}
        for name in dict.fromkeys(name for sample in samples for name in sample):
            values = [sample.get(name) for sample in samples]
            if name in self._described or any(map(_is_array, values)):
                batch |= self._collate_arrays(name, values)
            else:
                batch[name] = self._collate_scalars(name, values)
        return batch

    def _collate_arrays(self, name: str, values: list[Any]) -> Batch:
        """Return the padded field and its lengths. A sample that lacks it has a length of 0."""
        described = self._described.get(name, _UNDESCRIBED)
        # The last, so that a transform may give audio an axis of channels.
        time_axis = -1 if name == "audio" else described["time_axis"]
        arrays = {row: np.asarray(value) for row, value in enumerate(values) if value is not None}
        if len({array.ndim for array in arrays.values()}) > 1:
            raise ValueError(f"the samples' {name} differ in their numbers of axes")
        if arrays:
            shapes = (array.shape for array in arrays.values())
            shape = [max(sizes) for sizes in zip(*shapes, strict=True)]
            if name in self._fixed_lengths:
                shape[time_axis] = max(shape[time_axis], self._fixed_lengths[name])
            dtype = np.result_type(*{array.dtype for array in arrays.values()})
        else:
            shape, dtype = [0], np.dtype(described["dtype"])
        padded = np.full((len(values), *shape), self._pad_values.get(name, 0), _widen(dtype))
        for row, array in arrays.items():
            padded[row][tuple(slice(size) for size in array.shape)] = array
        if time_axis is None:
            return {name: torch.from_numpy(padded)}
        lengths = [0] * len(values)
        for row, array in arrays.items():
            lengths[row] = array.shape[time_axis]
        return {name: torch.from_numpy(padded), f"{name}_lens": torch.tensor(lengths)}

    def _collate_scalars(self, name: str, values: list[Any]) -> Any:
        """Return a tensor if the values are numbers, and otherwise the list itself."""
        column_type = self._column_types.get(name)
        if column_type is list:
            return values
        numbers = values
        if column_type is not None:
            numbers = [np.nan if value is None else value for value in values]
        if not all(map(_is_number, numbers)):
            return values
        array: NDArray[Any] = np.array(numbers)
        if array.dtype == object:
            return values
        inferred = np.float32 if array.dtype.kind == "f" else _widen(array.dtype)
        return torch.from_numpy(array.astype(column_type or inferred))


def without_samples(batch: Batch) -> Batch:
    """Return a batch with the same keys and no samples."""
    return {name: values[:0] for name, values in batch.items()}


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | torch.Tensor) and value.ndim > 0


def _is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | torch.Tensor):
        return value.ndim == 0
    return isinstance(value, int | float | np.number | np.bool)


def _type_in_batches(index: Index, name: str) -> type | None:
    """Return the type that a column of the index has in every batch, or None if its values tell."""
    column = index.schema.field(name)
    if pa.types.is_floating(column.type):
        return np.float32
    if pa.types.is_integer(column.type):
        # A missing value becomes NaN.
        return np.float64 if index.count_nulls(name) else None
    if pa.types.is_boolean(column.type) and not index.count_nulls(name):
        return None
    return list


def _check_pad_value(name: str, value: float, stored_dtype: str) -> None:
    # Audio is stored as int16, and read as floats.
    dtype = _widen(np.dtype("float32" if stored_dtype == "int16" else stored_dtype))
    with np.errstate(all="ignore"):
        cast = np.array(value).astype(dtype)
    if np.isfinite(cast) != np.isfinite(value) or (dtype.kind != "f" and cast != value):
        raise ValueError(f"pad: {value} does not fit {name}, which is {dtype}")


def _widen(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return int64 for any integer type: torch indexes with it, and does little with unsigned."""
    return np.dtype(np.int64) if dtype.kind in "iu" else dtype
