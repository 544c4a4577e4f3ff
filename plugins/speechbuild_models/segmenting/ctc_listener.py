"""Runs a CTC model over a recording of any length, a window at a time."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild_models.files import read_json
from speechbuild_models.network import Network
from speechbuild_models.segmenting.heard import (
    BLANK,
    COST_STEPS,
    FRAMES_PER_SECOND,
    SPACE,
    Heard,
    levels_of,
    spikes_of,
)
from speechbuild_models.segmenting.letters import letters_of
from speechbuild_models.segmenting.listening import Samples, Window
from speechbuild_models.spelling import Alphabet

# Frames. A window's first and last ones are only context for the others.
_WINDOW, _CONTEXT = 20 * FRAMES_PER_SECOND, FRAMES_PER_SECOND
_RIVALS = 6


class _Frames(NamedTuple):
    levels: NDArray[np.uint8]
    rivals: NDArray[np.uint16]
    rival_costs: NDArray[np.uint8]


class CtcListener:
    """Gives a CTC model's likeliest letters, with their nearest rivals."""

    def __init__(self, folder: Path, device: str) -> None:
        self._network = Network(folder, "ForCTC", device)
        self.sample_rate = self._network.sample_rate
        self._hop = self.sample_rate // FRAMES_PER_SECOND
        self._code_points = _code_points_of_classes(folder, self._network.config.vocab_size)

    def windows(self, parts: Iterable[Samples]) -> Iterator[Window]:
        """Yield windows of one length, which overlap by their context."""
        held, first = np.empty(0, np.float32), 0
        for part in parts:
            held = np.concatenate([held, part])
            while len(held) > _WINDOW * self._hop:
                yield Window(held[: _WINDOW * self._hop], slice(first, _WINDOW - _CONTEXT))
                held, first = held[(_WINDOW - 2 * _CONTEXT) * self._hop :], _CONTEXT
        lack = max(0, self._network.samples_for(1) - len(held))
        yield Window(np.pad(held, (0, lack)), slice(first, None))

    def hear(self, windows: list[Window]) -> Iterator[_Frames]:
        """Yield the frames that count of each window."""
        outputs = self._network.encode([window.samples for window in windows])
        for (samples, kept, _), output in zip(windows, outputs, strict=True):
            classes, costs = self._likeliest(output.logits, len(samples))
            levels = levels_of(samples, self.sample_rate)
            yield _Frames(levels[kept], self._code_points[classes[kept]], costs[kept])

    def join(self, results: list[_Frames]) -> Heard:
        """Return the windows' frames one after another, with the letters that they spell."""
        frames = _Frames(*(np.concatenate(each) for each in zip(*results, strict=True)))
        return Heard(spikes_of(_runs(frames.rivals[:, 0])), *frames)

    def _likeliest(self, logits: Any, samples: int) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        """Return the likeliest classes and their costs, on our frames and not the model's."""
        best = logits.topk(min(_RIVALS, logits.shape[1]))
        costs = ((best.values[:, :1] - best.values) * COST_STEPS).round().clamp(max=255)
        middles = (np.arange(samples // self._hop) + 0.5) / FRAMES_PER_SECOND
        rows = np.searchsorted(self._network.starts(len(logits), samples)[1:-1], middles)
        return best.indices.cpu().numpy()[rows], costs.cpu().numpy().astype(np.uint8)[rows]


def _code_points_of_classes(folder: Path, count: int) -> NDArray[np.uint16]:
    """Return the letter that each class stands for. One that is no letter counts as the blank."""
    codes = np.full(count, BLANK, np.uint16)
    for symbol, label in read_json(folder / "vocab.json").items():
        letter = letters_of(symbol)[:1]
        if len(symbol) == 1 and letter and label < count:
            codes[label] = min(ord(letter), 0xFFFF)
    alphabet = Alphabet(folder)
    # The spelling of any text ends in the delimiter.
    codes[alphabet.spell("0").targets[-1].label] = SPACE
    codes[alphabet.blank] = BLANK
    return codes


def _runs(best: NDArray[np.uint16]) -> Iterator[tuple[str, int, int]]:
    """Yield each run of one symbol, with its start and its stop."""
    edges = np.flatnonzero(np.diff(best, prepend=np.uint16(BLANK), append=np.uint16(BLANK)))
    for start, stop in pairwise(edges):
        if best[start] != BLANK:
            yield chr(best[start]), int(start), int(stop)
