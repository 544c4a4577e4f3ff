"""Tells the model's slips from the reader's, where what was heard is not what the book has."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from speechbuild_models.segmenting.book import Book
from speechbuild_models.segmenting.heard import COST_STEPS, PAUSE, SPACE, Heard
from speechbuild_models.segmenting.kernels import cheapest_path
from speechbuild_models.segmenting.letters import code_points, letters_of
from speechbuild_models.segmenting.phrases import joined
from speechbuild_models.segmenting.placing import Placed
from speechbuild_models.segmenting.readings import nearest_reading

# Nats. No frame costs more, however sure the model is.
_MAX_COST = 12.0
# A slip costs less than this, and a nat more for each letter of the words that it touches. It was
# chosen on readings of Moby-Dick and of two sonnets, and on the demo's synthetic voices.
_MISREADING_COST = 11
# A longer difference is never a slip.
_MAX_LETTERS = 120


class Difference(NamedTuple):
    """Words in a row that were not heard as the book spells them."""

    block: Placed
    #: The letters of those of the book's words that were not heard.
    letters: int
    #: By how many nats the book's words are less likely than the heard ones.
    cost: float

    @property
    def is_misreading(self) -> bool:
        """Whether it is too large for a slip of the model."""
        return self.cost >= _MISREADING_COST + self.letters


def differences_in(phrase: list[Placed], book: Book, heard: Heard) -> Iterator[Difference]:
    """Yield each difference between a phrase's text and its speech."""

    def is_exact(at: int) -> bool:
        first, stop, low, high = phrase[at]
        return book.letters[book.offsets[first] : book.offsets[stop]] == heard.letters[low:high]

    for exact, run in groupby(range(len(phrase)), key=is_exact):
        if not exact:
            yield _measure(joined([phrase[at] for at in run]), book, heard)


def _measure(block: Placed, book: Book, heard: Heard) -> Difference:
    letters = book.offsets[block.stop] - book.offsets[block.first]
    if max(letters, block.high - block.low) > _MAX_LETTERS:
        return Difference(block, letters, np.inf)
    words = [book.text(word, word + 1) for word in range(block.first, block.stop)]
    readings = nearest_reading(words, heard.words(block.low, block.high), book.language)
    written, said = ([*map(letters_of, re.split(r"[\s-]", each))] for each in readings)
    cost = _MAX_COST * Levenshtein.distance("".join(written), "".join(said))
    if cost and len(heard.rivals):
        cost = min(cost, _cost_of("".join(written), block, heard))
    return Difference(block, sum(len(word) for word in written if word not in said), cost)


def _cost_of(text: str, block: Placed, heard: Heard) -> float:
    """Return the cost of the best CTC path that spells a text in the place of a block."""
    start = max(heard.stop_before(block.low), heard.start_of(block.low) - PAUSE)
    stop = min(heard.start_of(block.high), heard.stop_before(block.high) + PAUSE)
    rivals = np.where(heard.rivals[start:stop] > SPACE, heard.rivals[start:stop], 0)
    rival_costs = np.minimum(heard.rival_costs[start:stop] / COST_STEPS, _MAX_COST)
    letters = code_points(text)
    states = np.zeros(2 * len(letters) + 1, np.uint32)
    states[1::2] = letters
    is_state = rivals[:, :, None] == states
    costs = np.where(is_state, rival_costs[:, :, None], _MAX_COST).min(axis=1)
    return cheapest_path(costs.astype(np.float32), np.diff(letters, prepend=0) == 0)
