"""`normalize_pitch=`"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from speechbuild import DatasetReader, Transform

if TYPE_CHECKING:
    from numpy.random import Generator

Deviation = Annotated[float, Field(gt=0, allow_inf_nan=False)]
#: The mean and the standard deviation of each speaker's pitch. `default` stands for the rest.
Moments = dict[str, tuple[float, float]]


class NormalizePitch(Transform):
    """Make `pitch` (f0 - mean) / std, and 0 where it is unvoiced."""

    name = "normalize_pitch"
    reads = ("pitch", "speaker")
    writes = ("pitch",)
    order = 20

    #: Which of the dataset's statistics to use; or (mean, std); or a dict or file in NeMo's form.
    normalize_pitch: (
        Literal["global", "speaker"] | tuple[float, Deviation] | Mapping[Any, Any] | Path
    )

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        given = self.normalize_pitch
        if isinstance(given, tuple):
            self._moments = {"default": given}
        elif isinstance(given, str):
            pitch = dataset.require_statistic("pitch", self.name)
            entries = {"default": pitch}
            if given == "speaker":
                entries = pitch["speakers"] | entries
            self._moments = {name: (each["mean"], each["std"]) for name, each in entries.items()}
        else:
            self._moments = _read_nemo_stats(given)
        if "default" not in self._moments:
            speakers = dataset.require_column("speaker", self.name).unique().to_pylist()
            lacking = set(speakers) - self._moments.keys()
            if lacking:
                raise ValueError(
                    f"normalize_pitch has neither the speaker {min(lacking)!r} nor `default`"
                )

    def apply(self, sample: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        mean, deviation = self._moments.get(sample["speaker"]) or self._moments["default"]
        pitch = sample["pitch"].astype(np.float32)
        return {"pitch": np.where(pitch > 0, (pitch - mean) / deviation, 0).astype(np.float32)}


def _read_nemo_stats(given: Mapping[Any, Any] | Path) -> Moments:
    """Return the moments in NeMo's pitch_stats.json, given the file or its content."""
    subject = f"normalize_pitch: {given}" if isinstance(given, Path) else "normalize_pitch"
    try:
        entries = json.loads(given.read_bytes()) if isinstance(given, Path) else given
        moments = {
            str(name): (float(entry["pitch_mean"]), float(entry["pitch_std"]))
            for name, entry in entries.items()
        }
    except OSError as error:
        raise ValueError(
            f"{subject}: {error.strerror}. Give 'global', 'speaker' or a file."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{subject}: each speaker needs pitch_mean and pitch_std: {error}"
        ) from None
    for name, (mean, deviation) in moments.items():
        if not (np.isfinite([mean, deviation]).all() and deviation > 0):
            raise ValueError(
                f"{subject}: {name!r} has the mean {mean} and the deviation {deviation}"
            )
    return moments
