"""Puts the `fbank` step's values on the scale of Lhotse's `Fbank`.

The step follows Kaldi, whose full scale is 32768. Lhotse's is 1.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild import DatasetReader
from speechbuild_exports.json_files import write_json

_LOG_POWER_GAIN = 2 * math.log(32768)
_LOG_FLOOR = math.log(np.finfo(np.float32).eps)
_PLAIN = {"use_power": True, "use_log_fbank": True, "use_energy": False, "subtract_mean": False}
#: The step's settings that shape the values: Lhotse's name for each, and its default there.
_IN_LHOTSE = {
    "sample_rate": ("sampling_rate", 16000),
    "num_mel_bins": ("num_filters", 80),
    "window_type": ("window_type", "povey"),
    "round_to_power_of_two": ("round_to_power_of_two", True),
    "remove_dc_offset": ("remove_dc_offset", True),
    "preemphasis_coefficient": ("preemph_coeff", 0.97),
    "low_freq": ("low_freq", 20),
    "high_freq": ("high_freq", -400),
    "frame_length": ("frame_length", 0.025),
    "frame_shift": ("frame_shift", 0.01),
}


def step_settings(dataset: DatasetReader) -> list[dict[str, Any]]:
    """Return the settings of each `fbank` step that made the dataset."""
    steps = dataset.info["provenance"]["steps"]
    return [step["settings"] for step in steps if step["name"] == "fbank"]


def is_lhotses_default(settings: dict[str, Any]) -> bool:
    """Return whether a step with these settings gives the features of Lhotse's plain `Fbank()`."""
    is_plain = is_log_power(settings) and not settings["snip_edges"] and settings["vtln_warp"] == 1
    return is_plain and not _changes(settings)


def remove_statistic(folder: Path) -> None:
    """Take the means of fbank out of an export's dataset.json, since they are on Kaldi's scale."""
    description = json.loads((folder / "dataset.json").read_bytes())
    description["statistics"].pop("fbank", None)
    write_json(folder / "dataset.json", description)


def is_log_power(settings: dict[str, Any]) -> bool:
    """Return whether a step with these settings gives log mel power, and nothing else."""
    return all(settings[name] == value for name, value in _PLAIN.items())


def rescale(fbank: NDArray[Any]) -> NDArray[np.float32]:
    """Return the log mel power that Lhotse computes for the same audio."""
    rescaled: NDArray[np.float32] = fbank.astype(np.float32) - _LOG_POWER_GAIN
    return rescaled.clip(min=_LOG_FLOOR)


def describe_extractor(settings: dict[str, Any]) -> str:
    """Return the Python for the Lhotse extractor that matches a step with these settings."""
    return f"Fbank(FbankConfig({', '.join(_changes(settings))}))"


def _changes(settings: dict[str, Any]) -> list[str]:
    """Return Lhotse's keyword argument for each setting that differs from its default."""
    seconds = {name: settings[name] / 1000 for name in ("frame_length", "frame_shift")}
    own = settings | seconds
    return [
        f"{theirs}={own[ours]!r}"
        for ours, (theirs, default) in _IN_LHOTSE.items()
        if own[ours] != default
    ]
