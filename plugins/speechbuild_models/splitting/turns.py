"""Divides a recording into turns of one voice, and the stretches between them that are left out.

All numbers here count frames. benchmarks/podcast.py names the voices that chose the constants.
"""

from enum import IntEnum
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from speechbuild_models.splitting.segmentation import Voices

Mask = NDArray[np.bool_]

# An overlap reaches the first probability somewhere, and lasts while it is over the second.
_SURE_OVERLAP, _LIKELY_OVERLAP = 0.3, 0.15
# The model hears an overlap begin late and end early.
_OVERLAP_GUARD = 3
_LIKELY_CHANGE = 0.15
# A change is in a pause unless it has more speech than this on either side of the pause.
_MOST_BESIDE_PAUSE = 10
# A turn ends at the quietest frame this near to a stretch that is left out, so between words.
_REACH = 16
_DB_PER_FRAME_GIVEN_UP = 0.2
# The model leaves out the soft ends of words.
_VOICE_MARGIN = 5


class Kind(IntEnum):
    ONE_VOICE = 0
    TWO_VOICES = 1
    #: The voice changes somewhere in it, and no pause tells where.
    UNCLEAR = 2


class Stretch(NamedTuple):
    first: int
    #: The frame after its last.
    last: int
    kind: Kind


def runs_of(mask: Mask) -> list[list[int]]:
    """Return the start and the end of each run of true frames."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(edges.reshape(-1, 2).tolist())


def near_a_voice(voices: "Voices") -> Mask:
    """Tell which frames may be speech. Music and noise are not."""
    return _widened(voices.anyone > 0.5, _VOICE_MARGIN)


def find_turns(voices: "Voices", is_pause: Mask, levels: NDArray[np.float32]) -> list[Stretch]:
    """Return stretches that cover the recording, in order. `levels` are in dB."""
    is_overlap = _overlaps(voices)
    smooth = np.convolve(np.pad(levels, 1, "edge"), np.ones(3) / 3, "valid")
    is_left_out, cuts = np.zeros(len(levels), bool), []
    for first, last in runs_of(is_overlap | (voices.change > _LIKELY_CHANGE)):
        if not is_overlap[first:last].any():
            cut = _pause_of_change(is_pause[first:last], voices.anyone[first:last] > 0.5)
            if cut is not None:
                cuts.append(first + cut)
                continue
        before = _to_quietest(smooth[max(first - _REACH, 0) : first + 1][::-1])
        after = _to_quietest(smooth[last - 1 : last + _REACH])
        is_left_out[first - before : last + after] = True
    edges = {0, len(levels), *(cut for cut in cuts if not is_left_out[cut])}
    edges.update(edge for run in runs_of(is_left_out) for edge in run)
    stretches = []
    for first, last in pairwise(sorted(edges)):
        if not is_left_out[first]:
            kind = Kind.ONE_VOICE
        elif is_overlap[first:last].any():
            kind = Kind.TWO_VOICES
        else:
            kind = Kind.UNCLEAR
        stretches.append(Stretch(first, last, kind))
    return stretches


def _overlaps(voices: "Voices") -> Mask:
    is_overlap = voices.overlap > _LIKELY_OVERLAP
    for first, last in runs_of(is_overlap):
        is_overlap[first:last] = voices.overlap[first:last].max() > _SURE_OVERLAP
    return _widened(is_overlap, _OVERLAP_GUARD)


def _pause_of_change(is_pause: Mask, is_voice: Mask) -> int | None:
    """Return the middle of the pause that accounts for a change, given the change's frames."""
    pauses = runs_of(is_pause)
    if not pauses:
        return None
    first, last = max(pauses, key=lambda run: run[1] - run[0])
    if max(is_voice[:first].sum(), is_voice[last:].sum()) > _MOST_BESIDE_PAUSE:
        return None
    return (first + last) // 2


def _to_quietest(levels: NDArray[np.floating]) -> int:
    """Return how many frames to give up, given their levels from the nearest on."""
    return int(np.argmin(levels + _DB_PER_FRAME_GIVEN_UP * np.arange(len(levels))))


def _widened(mask: Mask, frames: int) -> Mask:
    counts = np.convolve(mask, np.ones(2 * frames + 1, np.int8))
    return np.asarray(counts[frames:-frames] > 0)
