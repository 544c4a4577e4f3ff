"""Makes an audio file of samples that a Parquet cell holds as a list of numbers."""

import io
from typing import Any

import numpy as np
import pyarrow as pa
import soundfile

from speechbuild import Drop


def as_audio_file(cell: Any, rate: int) -> bytes:
    """Return a cell as a file of 32-bit floats. Raise Drop if it is not audio.

    The cell is a list of samples, or a list of such lists with the channels on the shorter axis.
    """
    values = cell.values
    if not values or not len(values):
        raise Drop("empty", "it has no samples", faulty=True)
    rows = 1
    if pa.types.is_nested(values.type):
        lengths = {len(each.values or ()) for each in values}
        if len(lengths) > 1 or lengths == {0}:
            raise Drop("unreadable_audio", "its channels are empty or unequal", faulty=True)
        rows, values = len(values), values.flatten()
    samples = _at_full_scale(values.to_numpy(zero_copy_only=False)).reshape(rows, -1)
    if samples.shape[0] < samples.shape[1]:
        samples = samples.T
    file = io.BytesIO()
    try:
        # A WAV of floats would have the time in its header, and so a new digest each time.
        soundfile.write(file, samples, rate, "FLOAT", format="W64")
    except soundfile.LibsndfileError as error:
        raise Drop("unreadable_audio", error.error_string, faulty=True) from None
    return file.getvalue()


def _at_full_scale(samples: Any) -> Any:
    """Return floats with full scale at 1. Arrow widens Python's integers, so their range tells."""
    if samples.dtype == np.uint8:
        samples = (samples - 128.0) / 128
    elif samples.dtype == np.int8:
        samples = samples / 128
    elif samples.dtype.kind in "iu":
        fits_16_bits = -(2**15) <= int(samples.min()) <= int(samples.max()) <= 2**15
        samples = samples / (2**15 if fits_16_bits else 2**31)
    return samples.astype(np.float32)
