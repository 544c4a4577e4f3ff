"""Runs pyannote's segmentation model, which tells up to three voices apart within ten seconds.

The model numbers the voices anew in each window. So a window gives only what needs no numbers:
whether anyone speaks, whether two do, and where one voice gives way to another.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from speechbuild import BuildError
from speechbuild_models.splitting.activity import Scores
from speechbuild_models.splitting.cuts import FRAME_SAMPLES

# In frames of `split`. Four windows hear each frame.
_WINDOW, _HOP = 312, 78
# In samples: the middle of the model's first frame, and the step to the next.
_FIRST_MIDDLE, _MODEL_STEP = 495, 270
# The model's classes are nobody, each of three voices, and each pair of them.
_NOBODY, _FIRST_PAIR, _CLASSES = 0, 4, 7
# Windows place one change up to this many frames apart.
_CHANGE_TOLERANCE = 4
# A window's vote on a change counts in full if it hears so many frames of speech on each side.
_FULL_CONTEXT = 60
_LEAST_WEIGHT = 0.5


class Voices(NamedTuple):
    """What the windows make of each frame, from 0 to 1."""

    #: The probability that anyone speaks.
    anyone: Scores
    #: The probability that two people speak.
    overlap: Scores
    #: The share of the votes for a change of voice. It covers all the pause between two voices.
    change: Scores


class Segmentation:
    """The model, on one thread of the CPU."""

    def __init__(self, file: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        except MemoryError:
            raise
        except Exception as error:
            raise BuildError(f"cannot load the model in {file}: {error}") from None
        if self._session.get_outputs()[0].shape[-1] != _CLASSES:
            raise BuildError(f"the model in {file} is not of the kind of pyannote/segmentation-3.0")

    def __call__(self, frames: Iterable[NDArray[np.float32]]) -> Voices:
        """Return the verdicts on a recording. They may go on past its last frame."""
        finished = []
        sums = np.zeros((5, _WINDOW), np.float32)
        for window in _windows(frames):
            sums += _votes(self.probabilities(window))
            finished.append(_averaged(sums[:, :_HOP]))
            sums = np.pad(sums[:, _HOP:], ((0, 0), (0, _HOP)))
        finished.append(_averaged(sums[:, :-_HOP]))
        return Voices(*np.concatenate(finished, axis=1))

    def probabilities(self, window: NDArray[np.float32]) -> Scores:
        """Return the probability of each class in each of a window's frames."""
        name = self._session.get_inputs()[0].name
        [[logarithms]] = self._session.run(None, {name: window.reshape(1, 1, -1)})
        middles = (np.arange(len(window)) + 0.5) * FRAME_SAMPLES
        nearest = np.rint((middles - _FIRST_MIDDLE) / _MODEL_STEP).astype(int)
        return np.asarray(np.exp(logarithms.take(nearest, axis=0, mode="clip")))


def _windows(frames: Iterable[NDArray[np.float32]]) -> Iterator[NDArray[np.float32]]:
    """Yield overlapping windows. The last is filled with silence."""
    held = np.empty((0, FRAME_SAMPLES), np.float32)
    for each in frames:
        held = np.concatenate([held, each])
        while len(held) > _WINDOW:
            yield held[:_WINDOW]
            held = held[_HOP:]
    yield np.pad(held, ((0, _WINDOW - len(held)), (0, 0)))


def _votes(probabilities: Scores) -> Scores:
    """Return one window's share of the sums that `_averaged` takes."""
    classes = probabilities.argmax(axis=1)
    is_alone = (classes != _NOBODY) & (classes < _FIRST_PAIR)
    alone = np.flatnonzero(is_alone)
    is_change = np.zeros(len(classes))
    for at in np.flatnonzero(np.diff(classes[alone])):
        first, last = alone[at] + 1 - _CHANGE_TOLERANCE, alone[at + 1] + _CHANGE_TOLERANCE
        is_change[max(first, 0) : last] = 1
    before = np.cumsum(is_alone)
    weight = np.minimum(np.minimum(before, len(alone) - before) / _FULL_CONTEXT, 1)
    anyone, overlap = 1 - probabilities[:, _NOBODY], probabilities[:, _FIRST_PAIR:].sum(axis=1)
    return np.array([anyone, overlap, np.ones(len(classes)), is_change * weight, weight], "f4")


def _averaged(sums: Scores) -> Scores:
    anyone, overlap, windows, change, weight = sums
    return np.array([anyone / windows, overlap / windows, change / weight.clip(_LEAST_WEIGHT)])
