"""Finds the best CTC path through a text, and when each character is said on that path."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild_models.spelling import WILDCARD, Target

# A letter is written as its sound begins, and the delimiter as the word ends. One that comes later
# than this many of the model's frames (0.12 s) has been put off into a pause.
_LONGEST_LAST_LETTER = 6
# A wildcard fits any frame, at this cost in log probability. So it takes only the frames that the
# letters and blanks beside it do not fit.
_WILDCARD_COST = 0.5


class BestPath(NamedTuple):
    """The likeliest way in which a clip says a text. Its times are in the model's frames."""

    targets: Sequence[Target]
    #: The frame at which each target starts.
    starts: NDArray[np.int64]
    frames: int
    #: The path's likelihood over that of the model's own best path, per letter.
    score: float

    def edges_of_characters(self, characters: int) -> NDArray[Any]:
        """Return the frame at which each character starts, and one more for the end.

        The characters fill the clip. Blank frames go to the letter before them, and those between
        two words to the space. The characters that a wildcard stands for share its frames evenly.
        """
        lengths = np.diff([0, *self.starts[1:], self.frames])
        frames = np.zeros(characters)
        for target, length in zip(self.targets, lengths, strict=True):
            frames[target.start : target.stop] += length / (target.stop - target.start)
        return np.concatenate([[0], np.cumsum(frames)])

    def spans_of_characters(self, characters: int) -> NDArray[np.float64]:
        """Return the frames at which each character starts and stops, or NaN if it is not said."""
        spans = np.full((characters, 2), np.nan)
        # The last target is a gap.
        for target, (start, stop) in zip(self.targets, pairwise(self.starts), strict=False):
            if not target.is_gap:
                own = spans[target.start : target.stop]
                edges = np.linspace(start, stop, len(own) + 1)
                # A ligature is several targets.
                own[:, 0], own[:, 1] = np.fmin(own[:, 0], edges[:-1]), edges[1:]
        return spans


def find_best_path(log_probs: Any, targets: Sequence[Target], blank: int) -> BestPath | None:
    """Return the best path through the targets, or None if they cannot fit in the frames."""
    labels = [target.label for target in targets]
    if not labels or _fewest_frames(labels) > len(log_probs):
        return None
    classes, score = _force(log_probs, labels, blank)
    return BestPath(targets, starts_of_targets(classes, blank, targets), len(classes), score)


def starts_of_targets(
    classes: NDArray[np.int64], blank: int, targets: Sequence[Target]
) -> NDArray[np.int64]:
    """Return the frame at which each target starts, given the class of each frame on a path."""
    is_written = classes != blank
    firsts = np.flatnonzero(is_written & (np.diff(classes, prepend=blank) != 0))
    stops = np.flatnonzero(is_written & (np.diff(classes, append=blank) != 0)) + 1
    are_gaps = [target.is_gap for target in targets]
    return np.where(are_gaps, np.minimum(firsts, np.roll(stops, 1) + _LONGEST_LAST_LETTER), firsts)


def _fewest_frames(labels: list[int]) -> int:
    """CTC needs a frame for each letter, and a blank between two that are alike."""
    return len(labels) + sum(a == b for a, b in pairwise(labels))


def _force(log_probs: Any, labels: list[int], blank: int) -> tuple[NDArray[np.int64], float]:
    """Return the class of each frame on the best path through the labels, and that path's score."""
    import torch
    from torchaudio.functional import forced_align

    best = log_probs.max(1, keepdim=True).values
    # The wildcard is one more class, as in torchaudio's alignment with a star token.
    wildcard = log_probs.shape[1]
    emissions = torch.cat([log_probs, best - _WILDCARD_COST], dim=1)
    targets = torch.tensor([[wildcard if label == WILDCARD else label for label in labels]])
    paths, scores = forced_align(emissions[None], targets, blank=blank)
    shortfall = (scores[0].double() - best[:, 0].double())[paths[0] != wildcard].sum()
    score = math.exp(min(0.0, float(shortfall)) / (len(labels) - labels.count(WILDCARD)))
    return paths[0].numpy(), float(f"{score:.4g}")
