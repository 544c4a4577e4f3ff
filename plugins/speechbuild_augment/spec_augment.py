"""The augmentation `spec_augment`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from speechbuild import Augmentation, DatasetReader

if TYPE_CHECKING:
    from numpy.random import Generator

#: `input_features` is from a Hugging Face feature extractor.
_SPECTROGRAMS = ("fbank", "log_mel", "input_features")


class SpecAugment(Augmentation):
    """In `augment`: hide random bands and stretches of each spectrogram under the clip's mean."""

    name = "spec_augment"

    #: The entry of the batch to mask. By default each of fbank, log_mel and input_features.
    field: str | None = None
    #: The number of bands to hide.
    frequency_masks: int = Field(2, ge=0)
    #: The widest band, as a share of the bins. The default is 27 bins of 80.
    frequency_width: float = Field(0.34, ge=0, le=1)
    #: The number of stretches to hide.
    time_masks: int = Field(10, ge=0)
    #: The longest stretch, as a share of the clip's frames.
    time_width: float = Field(0.05, ge=0, le=1)

    def setup(self, dataset: DatasetReader, fields: Sequence[str]) -> None:
        described = dataset.info["fields"]
        self._time_axes = {name: field["time_axis"] for name, field in described.items()}

    def finish_batch(self, batch: Mapping[str, Any], random: "Generator") -> dict[str, Any]:
        wanted = [self.field] if self.field else _SPECTROGRAMS
        masked = {name: batch[name] for name in wanted if name in batch}
        if not masked:
            raise ValueError(
                f"spec_augment: the batch has no {' or '.join(wanted)} to mask. It has "
                f"{', '.join(batch)}."
            )
        for name in masked:
            for spectrogram in self._without_padding(batch, name):
                if spectrogram.size and self.draw_turn(random):
                    self._mask(spectrogram, random)
        return masked

    def _without_padding(self, batch: Mapping[str, Any], name: str) -> Iterator[NDArray[Any]]:
        """Yield a view of each clip's own frames, as (frames, bins)."""
        padded = np.asarray(batch[name])
        if not padded.size:
            return
        if padded.ndim != 3 or padded.dtype.kind != "f":
            raise ValueError(f"spec_augment: {name} is no spectrogram")
        if f"{name}_lens" in batch:
            lengths = batch[f"{name}_lens"].tolist()
            time_axis = self._time_axes.get(name)
            if time_axis is None:
                time_axis = _find_time_axis(padded, max(lengths))
        elif "attention_mask" in batch:
            lengths = batch["attention_mask"].sum(1).tolist()
            time_axis = _find_time_axis(padded, batch["attention_mask"].shape[1])
        else:
            # Whisper's: of a fixed length, with nothing to tell where the padding starts.
            time_axis = _find_time_axis(padded, max(padded.shape[1:]))
            lengths = [_count_frames(np.moveaxis(clip, time_axis, 0)) for clip in padded]
        for clip, length in zip(np.moveaxis(padded, 1 + time_axis % 2, 1), lengths, strict=True):
            yield clip[:length]

    def _mask(self, spectrogram: NDArray[Any], random: "Generator") -> None:
        mean = spectrogram.mean(dtype=np.float32)
        frames, bins = spectrogram.shape
        for band in _draw_masks(self.frequency_masks, self.frequency_width, bins, random):
            spectrogram[:, band] = mean
        for stretch in _draw_masks(self.time_masks, self.time_width, frames, random):
            spectrogram[stretch] = mean


def _draw_masks(count: int, share: float, size: int, random: "Generator") -> Iterator[slice]:
    """Yield ranges of an axis. Each has a width from 0 to `share` of it, and lies within it."""
    widest = int(share * size)
    for for_width, for_start in random.random((count, 2)).tolist():
        width = int(for_width * (widest + 1))
        start = int(for_start * (size - width + 1))
        yield slice(start, start + width)


def _find_time_axis(padded: NDArray[Any], frames: int) -> int:
    """Return the axis of a clip that has this many entries."""
    if frames not in padded.shape[1:]:
        raise ValueError(f"spec_augment: no axis of {padded.shape} has the batch's {frames} frames")
    return padded.shape[1:].index(frames)


def _count_frames(spectrogram: NDArray[Any]) -> int:
    """Return the number of frames before the equal frames that pad a spectrogram."""
    differs = np.flatnonzero((spectrogram != spectrogram[-1]).any(axis=1))
    return int(differs.max(initial=-1)) + 1
