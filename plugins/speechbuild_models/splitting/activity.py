"""Tells speech from pauses. Of a recording, only one number for each frame is held."""

import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from speechbuild import Audio, find_offset, without_offset
from speechbuild_models.splitting.cuts import FRAME_SAMPLES, FRAME_SECONDS, RATE

_SILENCE_DB = -70
# A larger offset would begin with an audible click, and misleads Silero.
_LEAST_OFFSET = 0.002
# Speech is this far above the noise, unless that is within `_LEAST_RANGE_DB` of the loudest.
_OVER_NOISE_DB, _LEAST_RANGE_DB = 6, 15
# Once begun, speech goes on until its probability falls to this share of the threshold.
_RELEASE = 0.7

Scores = NDArray[np.float32]


class Activity(NamedTuple):
    """A detector's verdict on each frame."""

    is_speech: NDArray[np.bool_]
    #: The higher, the more like speech.
    scores: Scores


class Frames:
    """Arrays of whole frames at the detectors' rate. Once they are read, `seconds` is known."""

    def __init__(self, windows: Iterable[Audio]) -> None:
        self._windows = windows
        self.seconds = 0.0

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        held = np.empty(0, np.float32)
        for samples in self._resampled():
            held = np.concatenate([held, samples])
            whole = len(held) // FRAME_SAMPLES * FRAME_SAMPLES
            yield held[:whole].reshape(-1, FRAME_SAMPLES)
            held = held[whole:]
        yield np.pad(held, (0, -len(held) % FRAME_SAMPLES)).reshape(-1, FRAME_SAMPLES)

    def _resampled(self) -> Iterator[NDArray[np.float32]]:
        stream, count = None, 0
        for window in self._windows:
            stream = stream or soxr.ResampleStream(window.sample_rate, RATE, 1)
            count += len(window.samples)
            self.seconds = count / window.sample_rate
            yield stream.resample_chunk(without_offset(window, find_offset(window, _LEAST_OFFSET)))
        if stream:
            yield stream.resample_chunk(np.empty(0, np.float32), last=True)


def levels_of(frames: NDArray[np.float32]) -> Scores:
    """Return each frame's level in dB."""
    # The variance, so that an offset from zero is not taken for sound.
    power = frames.var(axis=1, dtype=np.float64)
    return np.asarray(10 * np.log10(power + 1e-12), np.float32)


def by_energy(levels: Scores, top_db: float) -> Activity:
    """Take a frame for speech if it is above the noise, and within `top_db` of the loudest."""
    # Digital silence, as from an editor, tells nothing of the noise.
    audible = levels[levels > _SILENCE_DB]
    if not len(audible):
        return Activity(levels > _SILENCE_DB, levels)
    # A click is louder than speech, but does not last half a second.
    loud = np.sort(levels)[-min(round(0.5 / FRAME_SECONDS), len(levels) // 4 + 1)]
    over_noise = min(np.percentile(audible, 5) + _OVER_NOISE_DB, loud - _LEAST_RANGE_DB)
    return Activity(levels > max(loud - top_db, over_noise, _SILENCE_DB), levels)


class Silero:
    """Detects speech with Silero VAD."""

    def __init__(self) -> None:
        import torch

        # Importing it changes this for the whole process.
        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)
        # Torch's warning about TorchScript is for the model's makers.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            self._model = silero_vad.load_silero_vad()

    def __call__(self, frames: Frames, threshold: float) -> Activity:
        import torch

        self._model.reset_states()
        # Its optimiser would change the last bits of results after the first few calls.
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            parts = [
                np.array([self._model(frame, RATE).item() for frame in torch.tensor(each)], "f4")
                for each in frames
            ]
        scores = np.concatenate(parts)
        is_plain = (scores >= threshold) | (scores < _RELEASE * threshold)
        last_plain = np.maximum.accumulate(np.where(is_plain, np.arange(len(scores)), 0))
        return Activity(scores[last_plain] >= threshold, scores)
