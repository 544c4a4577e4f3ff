"""Runs a CTC model over a recording of any length, a window at a time."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice, pairwise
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
from speechbuild_models.spelling import Alphabet

# Frames. A window's first and last ones are only context for the others.
_WINDOW, _CONTEXT = 20 * FRAMES_PER_SECOND, FRAMES_PER_SECOND
_WINDOWS_ON_A_GPU = 16
_RIVALS = 6


class _Window(NamedTuple):
    samples: NDArray[np.float32]
    #: The frames that count.
    kept: slice


class CtcListener:
    """Hears letters with a CTC model."""

    def __init__(self, folder: Path, device: str) -> None:
        self._network = Network(folder, "ForCTC", device)
        self.sample_rate = self._network.sample_rate
        self._hop = self.sample_rate // FRAMES_PER_SECOND
        self._batch_size = 1 if device == "cpu" else _WINDOWS_ON_A_GPU
        self._code_points = _code_points_of_classes(folder, self._network.config.vocab_size)

    def listen(self, parts: Iterable[NDArray[np.float32]], language: str | None) -> Heard:
        """Return what is heard in a recording, given its samples in parts of any length."""
        levels, rivals, costs = [], [], []
        for batch in self._batches(self._windows(parts)):
            least = self._network.samples_for(1)
            clips = [np.pad(each.samples, (0, max(0, least - len(each.samples)))) for each in batch]
            for window, logits in zip(batch, self._network.run(clips).logits, strict=True):
                levels.append(levels_of(window.samples, self.sample_rate)[window.kept])
                classes, cost = self._likeliest(logits, len(window.samples))
                rivals.append(self._code_points[classes[window.kept]])
                costs.append(cost[window.kept])
        all_rivals = np.concatenate(rivals)
        spikes = spikes_of(_runs(all_rivals[:, 0]))
        return Heard(spikes, np.concatenate(levels), all_rivals, np.concatenate(costs))

    def _windows(self, parts: Iterable[NDArray[np.float32]]) -> Iterator[_Window]:
        held, first = np.empty(0, np.float32), 0
        for part in parts:
            held = np.concatenate([held, part])
            while len(held) > _WINDOW * self._hop:
                yield _Window(held[: _WINDOW * self._hop], slice(first, _WINDOW - _CONTEXT))
                held, first = held[(_WINDOW - 2 * _CONTEXT) * self._hop :], _CONTEXT
        yield _Window(held, slice(first, None))

    def _batches(self, windows: Iterable[_Window]) -> Iterator[list[_Window]]:
        """Yield windows of one length together, since padding would change the results."""
        for _, alike in groupby(windows, key=lambda window: len(window.samples)):
            while batch := list(islice(alike, self._batch_size)):
                yield batch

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
            yield chr(best[start]), start, stop
