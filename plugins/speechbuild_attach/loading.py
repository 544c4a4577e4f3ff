"""Reads .npy, .npz and .pt files as data alone. Their content tells the format, not their name."""

import io
import pickle
import warnings
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def load(content: bytes) -> Any:
    """Return what a file's content holds, or raise a ValueError that says what is wrong."""
    try:
        if content.startswith(b"\x93NUMPY"):
            _check_size(content)
            return np.load(io.BytesIO(content), allow_pickle=False)
        if _is_npz(content):
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
        if content.startswith((b"PK", b"\x80")):
            return _load_tensors(content)
    except (MemoryError, ImportError):
        raise
    except pickle.UnpicklingError:
        raise ValueError("it is damaged, or holds more than tensors, arrays and lists") from None
    # The readers raise errors of every kind for a damaged file, and none comes from a disk.
    except Exception as error:
        raise ValueError(f"it cannot be read: {str(error).partition(chr(10))[0]:.120}") from None
    raise ValueError("it is not a .npy, .npz or .pt file" if content else "it is empty")


def as_array(value: Any, dtype: str | None = None) -> NDArray[Any]:
    """Return a value as an array of bool, int64 or float32, or of `dtype`. Raise ValueError."""
    if isinstance(value, Mapping):
        if len(value) != 1:
            raise ValueError(f"it holds {len(value):,} entries, and not one array")
        (value,) = value.values()
    try:
        if hasattr(value, "detach"):
            if value.is_floating_point():
                value = value.float()
            value = value.detach().numpy()
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise ValueError(f"it holds a {type(value).__name__} that is not an array of real numbers")
    with np.errstate(over="ignore", invalid="ignore"):
        given, own = array, {"b": "bool", "f": "float32"}.get(array.dtype.kind, "int64")
        array = array.astype(dtype or own)
    if array.dtype == np.int64 and (array != given).any():
        raise ValueError("it has values that are not whole numbers in int64")
    if not np.isfinite(array).all():
        raise ValueError("it has values that are not finite in float32")
    return array


def _check_size(content: bytes) -> None:
    """Refuse a header whose shape exceeds the file, since NumPy would allocate that much."""
    file, npy = io.BytesIO(content), np.lib.format
    if npy.read_magic(file) == (1, 0):
        shape, _, dtype = npy.read_array_header_1_0(file)
    else:
        shape, _, dtype = npy.read_array_header_2_0(file)
    if not dtype.hasobject and np.prod(shape, dtype=float) * dtype.itemsize > len(content):
        raise ValueError(f"it is too short for its shape {shape}")


def _is_npz(content: bytes) -> bool:
    if not content.startswith(b"PK"):
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def _load_tensors(content: bytes) -> Any:
    import torch

    # Aligners save NumPy's arrays with torch too. These build an array from bytes, and no more.
    rebuild = np.empty(0).__reduce__()[0]
    dtypes = {type(np.dtype(code)) for code in "?bBhHiIlLqQefd"}
    allowed: list[Any] = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), *dtypes]
    with (
        torch.serialization.safe_globals([np.ndarray, np.dtype, *allowed]),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
