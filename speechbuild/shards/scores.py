"""Summarises each score over the kept and the dropped clips: its distribution and its worst."""

import heapq
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from speechbuild.cache import files
from speechbuild.cache.packs import Packs
from speechbuild.job.job import ScoreSpec
from speechbuild.sources.partition_manifest import PartitionManifest
from speechbuild.sources.rows import Row, scores_of

_BARS, _WORST = 48, 3
#: The percentages of the clips that the suggested bounds would drop, roughly.
_PERCENTAGES = (1, 5, 10, 25, 50)
# Enough of a FLAC file for the seconds that the report plays.
_PLAYED_BYTES = 2_200_000
#: For each clip that has a score.
SCORES = np.dtype([("value", "<f8"), ("microseconds", "<i8"), ("is_kept", "?")])


class Scored(NamedTuple):
    """A clip with its score. The worst sorts first."""

    goodness: int | float
    source: str
    id: str
    value: int | float
    #: Why it was dropped, or "" if it is kept.
    reason: str


def tabulate_scores(
    specs: dict[str, ScoreSpec], manifest: PartitionManifest
) -> dict[str, tuple[NDArray[np.void], list[Scored]]]:
    """Return each score's column for a finished partition's rows and drops, and its worst clips."""
    numbers: dict[str, list[tuple[float, int, bool]]] = {name: [] for name in specs}
    clips: dict[str, list[Scored]] = {name: [] for name in specs}

    def add(scores: dict[str, float], source: str, clip: str, seconds: float, reason: str) -> None:
        for name, value in scores.items():
            numbers[name].append((value, round(seconds * 1e6), not reason))
            clips[name].append(Scored(_sign_of(specs[name]) * value, source, clip, value, reason))

    if specs:
        for row in manifest.rows:
            add(scores_of(row, specs), row.source, row.id, row.duration, "")
        for drop in manifest.dropped:
            add(drop.scores or {}, drop.source, drop.id or "", drop.duration or 0, drop.reason)
    return {name: (np.array(numbers[name], SCORES), _worst_of(clips[name])) for name in specs}


def _sign_of(spec: ScoreSpec) -> int:
    return 1 if spec.better == "higher" else -1


def _worst_of(clips: list[Scored]) -> list[Scored]:
    """Return the worst clips of all, and the worst of those that ship."""
    kept = (each for each in clips if not each.reason)
    return sorted({*heapq.nsmallest(_WORST, clips), *heapq.nsmallest(_WORST, kept)})


class _Score:
    """One score over the whole dataset."""

    def __init__(self, spec: ScoreSpec, numbers: NDArray[np.void], worst: list[Scored]) -> None:
        self._spec = spec
        self._sign = _sign_of(spec)
        self._numbers = numbers
        self._worst = worst

    def describe(self) -> dict[str, Any]:
        """Return what dataset.json says of the score."""
        values, is_kept = self._numbers["value"], self._numbers["is_kept"]
        least, median, most = np.percentile(values, (0, 50, 100), method="lower").tolist()
        bars = np.zeros(len(values), int)
        if most > least:
            # Halved, so that no difference overflows.
            shares = (values / 2 - least / 2) / (most / 2 - least / 2)
            bars = np.minimum((shares * _BARS).astype(int), _BARS - 1)
        best = self._sign * (most if self._sign > 0 else least)
        return {
            "better": self._spec.better,
            "place": self._spec.place,
            "count": len(values),
            "duration": int(self._numbers["microseconds"].sum()) / 1e6,
            "min": least,
            "median": median,
            "max": most,
            "histogram": {
                "kept": np.bincount(bars[is_kept], minlength=_BARS).tolist(),
                "dropped": np.bincount(bars[~is_kept], minlength=_BARS).tolist(),
            },
            "bounds": self._bounds(values),
            "worst": [
                {"id": name, "source": source, "value": value, "dropped": reason or None}
                for goodness, source, name, value, reason in self._worst
                if goodness < best
            ],
        }

    def _bounds(self, values: NDArray[np.float64]) -> list[dict[str, Any]]:
        """Return what the recipe's bounds and a few others keep, each on its own."""
        goodness, microseconds = self._sign * values, self._numbers["microseconds"]
        quantiles = np.percentile(goodness, _PERCENTAGES, method="higher").tolist()
        spread = float(goodness.max() / 2 - goodness.min() / 2)
        suggested = {self._sign * _rounded_down(each, spread) + 0.0 for each in quantiles}
        bounds, counts = [], {len(values)}
        for bound in sorted({*suggested, *self._spec.bounds}, key=lambda each: self._sign * each):
            is_within = goodness >= self._sign * bound
            count, is_in_recipe = int(is_within.sum()), bound in self._spec.bounds
            if is_in_recipe or count not in counts:
                seconds = int(microseconds[is_within].sum()) / 1e6
                line = {"bound": bound, "count": count, "duration": seconds}
                bounds.append(line | {"in_recipe": is_in_recipe})
                counts.add(count)
        return bounds


def _rounded_down(value: float, spread: float) -> float:
    """Return a number that is easy to type, just at or under a value."""
    if not (value and spread):
        return value
    places = 1 - math.floor(math.log10(min(abs(value), spread)))
    rounded = round(value, places)
    return rounded if rounded <= value else round(rounded - 10.0**-places, places)


class ScoreSummary:
    """Takes in one partition at a time, and keeps its worst clips."""

    def __init__(self, specs: dict[str, ScoreSpec]) -> None:
        self._specs = specs
        self._worst: dict[str, list[Scored]] = {name: [] for name in specs}
        self._playable: list[Row] = []

    def add(self, worst: dict[str, list[Scored]], drops: PartitionManifest) -> None:
        """Add a finished partition's worst clips, and its drops."""
        for name, clips in worst.items():
            self._worst[name] = _worst_of(self._worst[name] + clips)
        names = {(each.source, each.id) for own in self._worst.values() for each in own}
        reported = [row for row, details in drops.dropped_rows if details.is_reported]
        self._playable = [row for row in self._playable + reported if (row.source, row.id) in names]

    def describe(self, columns_of: Callable[[str], list[NDArray[np.void]]]) -> dict[str, Any]:
        """Return what dataset.json says of each score that some clip has.

        `columns_of` gives a score's column for every partition.
        """
        return {
            name: _Score(self._specs[name], np.concatenate(columns_of(name)), worst).describe()
            for name, worst in self._worst.items()
            if worst
        }

    def save_dropped_clips(self, path: Path, packs: Packs) -> None:
        """Write the text and the audio of the worst dropped clips, if there are any."""
        if self._playable:
            names = [(row.source, row.id, row.scalars.get("text") or "") for row in self._playable]
            sounds = (packs.read(row.blobs["audio"])[:_PLAYED_BYTES] for row in self._playable)
            files.save(path, names, *sounds)
