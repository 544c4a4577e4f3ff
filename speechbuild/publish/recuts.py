"""Follows audio through new cuts of its recording: into other rows, and into train."""

import numpy as np
from numpy.typing import NDArray

from speechbuild.sources.sample_digests import Digests
from speechbuild.steps.twins import Numbers

# A cut that only moves within a pause hands over less than this.
_SLACK_SECONDS = 1.0
_PLACE = ["start", "end", "channel"]


def find_recut(old: Digests, new: Digests) -> Numbers:
    """Return, for each new sample, the old held-out one from which it takes audio to train, or -1.

    Only a span with new ends counts, and only audio that was not in train and is no longer held
    out. Unlike with twins, it may be a small part of both spans.
    """
    taken_from = np.full(len(new), -1)
    shared = np.intersect1d(old["recording"][~old["trains"]], new["recording"][new["trains"]])
    shared = shared[shared != 0]
    for olds, news in zip(_groups(old, shared), _groups(new, shared), strict=True):
        known, training = set(old[_PLACE][olds].tolist()), news[new["trains"][news]]
        for number, place in zip(training, new[_PLACE][training].tolist(), strict=True):
            if place in known:
                continue
            span = new[number]
            before, now = olds[_meets(old, olds, span)], news[_meets(new, news, span)]
            held_out = before[~old["trains"][before]]
            unmoved = [old[before[old["trains"][before]]], new[now[~new["trains"][now]]]]
            covered = _seconds_covered(span, [*unmoved, old[held_out]])
            if covered - _seconds_covered(span, unmoved) > _SLACK_SECONDS:
                taken_from[number] = held_out[0]
    return taken_from


def find_regrouped(old: Digests, new: Digests) -> NDArray[np.bool_]:
    """Return which old samples have most of their audio in these new samples."""
    is_regrouped = np.zeros(len(old), bool)
    shared = np.intersect1d(old["recording"], new["recording"])
    shared = shared[shared != 0]
    for olds, news in zip(_groups(old, shared), _groups(new, shared), strict=True):
        for number in olds:
            span = old[number]
            covered = _seconds_covered(span, [new[news[_meets(new, news, span)]]])
            is_regrouped[number] = covered > (span["end"] - span["start"]) / 2
    return is_regrouped


def _groups(table: Digests, recordings: NDArray[np.uint64]) -> list[Numbers]:
    """Return the numbers of each recording's samples."""
    numbers = np.flatnonzero(np.isin(table["recording"], recordings))
    numbers = numbers[np.argsort(table["recording"][numbers], kind="stable")]
    return np.split(numbers, np.searchsorted(table["recording"][numbers], recordings[1:]))


def _meets(table: Digests, numbers: Numbers, span: np.void) -> NDArray[np.bool_]:
    """Return which of these samples of a span's recording share some audio with it."""
    meets: NDArray[np.bool_] = table["start"][numbers] < span["end"]
    meets &= table["end"][numbers] > span["start"]
    if span["channel"] >= 0:
        meets &= np.isin(table["channel"][numbers], (span["channel"], -1))
    return meets


def _seconds_covered(span: np.void, tables: list[Digests]) -> float:
    """Return how much of a span lies in at least one of the others."""
    seconds, reach = 0.0, span["start"]
    for start, end in sorted(np.concatenate(tables)[["start", "end"]].tolist()):
        stop = min(end, span["end"])
        seconds += max(0.0, stop - max(start, reach))
        reach = max(reach, stop)
    return seconds
