"""`segment=`: cuts each sample to a random stretch of its audio, and the frames of that stretch."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.random import Generator

from speechbuild.dataset.reader import DatasetReader
from speechbuild.dataset.shard_reader import SampleDict


class Segmenter:
    """Cuts `length` samples of audio, starting on a frame of every array that is cut with it."""

    def __init__(
        self, dataset: DatasetReader, fields: Iterable[str], length: int, copies: Mapping[str, str]
    ) -> None:
        """`copies` has, for each copy of a stored array, the name of that array."""
        dataset.require_fields(["audio"], "segment")
        stored = dataset.info["fields"]
        described = stored | {name: stored[original] for name, original in copies.items()}
        self._length = length
        self._hop_lengths: dict[str, int] = {}
        for name in sorted(described.keys() & {"audio", *fields}):
            hop_length = _hop_length(dataset, copies.get(name, name))
            if hop_length:
                self._hop_lengths[name] = hop_length
            elif described[name]["rate"]:
                raise ValueError(
                    f"segment: {name} is not on the audio's frames. Leave it out of `fields`."
                )
        self._time_axes = {name: described[name]["time_axis"] for name in self._hop_lengths}
        self._stride = int(np.lcm.reduce(list(self._hop_lengths.values())))
        if length % self._stride:
            raise ValueError(f"segment should be a multiple of the hop length, {self._stride}")
        #: The length of each field that is cut, to which a shorter clip is padded.
        self.lengths = {name: length // hop for name, hop in self._hop_lengths.items()}

    def cut(self, sample: SampleDict, random: Generator) -> SampleDict:
        """Return the sample with its audio and arrays cut."""
        latest_start = max(0, len(sample["audio"]) - self._length)
        start = int(random.integers(latest_start // self._stride + 1)) * self._stride
        segment = dict(sample)
        for name, hop_length in self._hop_lengths.items():
            if sample.get(name) is None:
                continue
            axis, first = self._time_axes[name], start // hop_length
            frames = np.moveaxis(sample[name], axis, 0)[first : first + self.lengths[name]]
            segment[name] = np.moveaxis(frames, 0, axis)
        return segment


def uncuttable_fields(dataset: DatasetReader) -> set[str]:
    """Return the arrays that have a time axis but are not on the audio's frames."""
    return {
        name
        for name, field in dataset.info["fields"].items()
        if field["time_axis"] is not None and not _hop_length(dataset, name)
    }


def _hop_length(dataset: DatasetReader, name: str) -> int | None:
    """Return the samples of audio in each entry of a field, or None if it has no such frames."""
    described = dataset.info["fields"]
    if name == "audio":
        return 1
    field = described[name]
    # Other audio at the same rate.
    if field["dtype"] == "int16" and field["rate"] == described.get("audio", {}).get("rate", 0):
        return 1
    audio_rate = described.get("audio", {}).get("rate")
    if field.get("aligned") and field["rate"] and audio_rate:
        samples: float = audio_rate / field["rate"]
        return round(samples) if math.isclose(samples, round(samples)) else None
    hop_length: int | None = field.get("hop_length")
    return hop_length
