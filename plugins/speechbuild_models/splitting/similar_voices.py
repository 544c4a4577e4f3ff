"""Finds the changes between voices so alike that the segmentation model takes them for one.

At each pause within a turn, the voice encoder compares the speech before with the speech after.
All numbers here count frames.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild import Audio
from speechbuild_models.splitting.cuts import FRAME_SAMPLES, RATE
from speechbuild_models.splitting.turns import Kind, Mask, Stretch, runs_of

if TYPE_CHECKING:
    from speechbuild_models.voice_encoder import VoiceEncoder

_LEAST_PAUSE = 2
# The speech that is compared on each side of a pause.
_LEAST_SIDE, _MOST_SIDE = 24, 96
_WINDOW_SECONDS = 1.6
# The least similarity of one voice, for the shortest and the longest sides.
_SAME_VOICE = (0.6, 0.75)
# Of the pauses near a change, the longer is likelier to be the place.
_BONUS_PER_FRAME, _MOST_BONUS = 0.01, 0.1


class Pause(NamedTuple):
    """A pause within a turn."""

    middle: int
    length: int
    #: The speech around it is `[first:at]` and `[at:last]`, counting only frames of speech.
    first: int
    at: int
    last: int


def divide_turns(
    stretches: list[Stretch],
    is_pause: Mask,
    frames: Iterable[NDArray[np.float32]],
    encoder: "VoiceEncoder",
) -> list[Stretch]:
    """Return the stretches, with each turn divided where its voice changes."""
    pauses = list(pauses_within(stretches, is_pause))
    sides = _sides_of(pauses, _speech_in(frames, is_pause))
    similarities = [float(_embed(one, encoder) @ _embed(other, encoder)) for one, other in sides]
    cuts = np.array(choose_changes(pauses, similarities), int)
    divided = []
    for first, last, kind in stretches:
        low, high = np.searchsorted(cuts, [first, last])
        edges = [first, *cuts[low:high].tolist(), last]
        divided += [Stretch(start, end, kind) for start, end in pairwise(edges)]
    return divided


def pauses_within(stretches: list[Stretch], is_pause: Mask) -> Iterator[Pause]:
    """Yield the pauses that have enough of their own turn's speech on both sides."""
    speech_before = np.concatenate([[0], np.cumsum(~is_pause)])
    for low, high, kind in stretches:
        if kind != Kind.ONE_VOICE:
            continue
        for start, end in runs_of(is_pause[low:high]):
            at = int(speech_before[low + start])
            first = max(int(speech_before[low]), at - _MOST_SIDE)
            last = min(int(speech_before[high]), at + _MOST_SIDE)
            if end - start >= _LEAST_PAUSE and min(at - first, last - at) >= _LEAST_SIDE:
                yield Pause(low + (start + end) // 2, end - start, first, at, last)


def choose_changes(pauses: list[Pause], similarities: list[float]) -> list[int]:
    """Return the frames at which the voice changes, in order.

    A change also lowers the similarity at the pauses around it, so only the likeliest is taken.
    """
    doubts = []
    for pause, similarity in zip(pauses, similarities, strict=True):
        side = min(pause.at - pause.first, pause.last - pause.at)
        shortfall = np.interp(side, (_LEAST_SIDE, _MOST_SIDE), _SAME_VOICE) - similarity
        if shortfall > 0:
            doubts.append((shortfall + min(pause.length * _BONUS_PER_FRAME, _MOST_BONUS), pause))
    changes, places = [], set[int]()
    for _, pause in sorted(doubts, reverse=True):
        if places.isdisjoint(range(pause.first + 1, pause.last)):
            changes.append(pause.middle)
            places.add(pause.at)
    return sorted(changes)


def _speech_in(
    frames: Iterable[NDArray[np.float32]], is_pause: Mask
) -> Iterator[NDArray[np.float32]]:
    for each in frames:
        own, is_pause = is_pause[: len(each)], is_pause[len(each) :]
        yield each[: len(own)][~own]


def _sides_of(
    pauses: list[Pause], speech: Iterator[NDArray[np.float32]]
) -> Iterator[list[NDArray[np.float32]]]:
    """Yield the speech before and after each pause, holding no more than the next pause needs."""
    held, start = np.empty((0, FRAME_SAMPLES), np.float32), 0
    for pause in pauses:
        while start + len(held) < pause.last:
            passed = min(pause.first - start, len(held))
            held, start = np.concatenate([held[passed:], next(speech)]), start + passed
        yield np.split(held[pause.first - start : pause.last - start], [pause.at - pause.first])


def _embed(frames: NDArray[np.float32], encoder: "VoiceEncoder") -> NDArray[np.float32]:
    audio = Audio(frames.ravel(), RATE)
    window = min(_WINDOW_SECONDS, audio.duration)
    mean = encoder.embed(encoder.windows_of(audio, window, window / 2)).mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))
