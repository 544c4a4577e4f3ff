"""Finds the samples that have the same audio as others."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from speechbuild.sources.sample_digests import Digests

Numbers = NDArray[np.intp]


def find_twins(samples: Digests, others: Digests) -> Numbers:
    """Return, for each sample, the number of one of the others that has its audio, or -1.

    Two samples are twins if their audio was equal at some step, which finds a file in another
    lossless format and the copies that `speed` makes. Spans of one recording are twins if they
    share over half of either, and a span is one if the others together cover over half of it.
    """
    twins = np.full(len(samples), -1)
    if not len(others):
        return twins
    sounds = others["sounds"].ravel()
    for column in samples["sounds"].T:
        found = look_up(column, sounds)
        twins = np.where(found >= 0, found // others["sounds"].shape[1], twins)
    for own, theirs in _by_recording(samples, others):
        for channel in np.unique(samples["channel"][own]):
            here = own[samples["channel"][own] == channel]
            heard = theirs
            if channel >= 0:
                heard = theirs[np.isin(others["channel"][theirs], (channel, -1))]
            if len(heard):
                found = _overlapping(samples[here], others[heard])
                twins[here[found >= 0]] = heard[found[found >= 0]]
    # Copies of one span stand or fall together.
    spans = samples["row"] + samples["start"].view(np.uint64) * np.uint64(3)
    sibling = look_up(spans, np.where(twins >= 0, spans, 0))
    return np.where((twins < 0) & (sibling >= 0), twins[sibling], twins)


def look_up(wanted: NDArray[np.uint64], among: NDArray[np.uint64]) -> Numbers:
    """Return where each digest first is among the others, or -1. A digest of 0 is never found."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among, kind="stable")
    places = order[np.searchsorted(among[order], wanted).clip(max=len(among) - 1)]
    return np.where((among[places] == wanted) & (wanted != 0), places, -1)


def _by_recording(samples: Digests, others: Digests) -> Iterator[tuple[Numbers, Numbers]]:
    """Yield the numbers of the samples and of the others, for each recording that both have."""
    shared = np.setdiff1d(np.intersect1d(samples["recording"], others["recording"]), np.uint64(0))

    def groups(table: Digests) -> Iterator[Numbers]:
        order = np.argsort(table["recording"], kind="stable")
        recordings = table["recording"][order]
        starts, stops = (np.searchsorted(recordings, shared, side) for side in ("left", "right"))
        return (order[start:stop] for start, stop in zip(starts, stops, strict=True))

    return zip(groups(samples), groups(others), strict=True)


def _overlapping(spans: Digests, others: Digests) -> Numbers:
    """Return, for each span of a recording, the other span that makes it a twin, or -1."""
    order = np.argsort(others["start"], kind="stable")
    starts, ends = others["start"][order], others["end"][order]
    reach = np.maximum.accumulate(ends)
    firsts = np.searchsorted(reach, spans["start"], "right")
    stops = np.searchsorted(starts, spans["end"], "left")
    twins = np.full(len(spans), -1)
    for number in np.flatnonzero(firsts < stops):
        start, end = spans["start"][number], spans["end"][number]
        near = slice(firsts[number], stops[number])
        lefts, rights = starts[near].clip(start, end), ends[near].clip(start, end)
        shared = rights - lefts
        covered_before = np.append(start, np.maximum.accumulate(rights)[:-1])
        covered = (rights - np.maximum(lefts, covered_before)).clip(0).sum()
        if covered > (end - start) / 2 or (shared > (ends[near] - starts[near]) / 2).any():
            twins[number] = order[near][shared.argmax()]
    return twins
