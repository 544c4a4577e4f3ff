"""Summarises each score over the kept and the dropped clips: its distribution and its worst."""

import math
from array import array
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


class _Scored(NamedTuple):
    """A clip with its score. The worst sorts first."""

    goodness: float
    source: str
    id: str
    value: float
    #: Why it was dropped, or "" if it is kept.
    reason: str


class _Score:
    """Holds three numbers for each clip."""

    def __init__(self, spec: ScoreSpec) -> None:
        self._spec = spec
        self._sign = 1 if spec.better == "higher" else -1
        self._values, self._microseconds, self._is_kept = array("d"), array("q"), array("b")
        self._candidates: list[_Scored] = []

    def __len__(self) -> int:
        return len(self._values)

    def add(self, source: str, name: str, value: float, seconds: float, reason: str) -> None:
        self._values.append(value)
        self._microseconds.append(round(seconds * 1e6))
        self._is_kept.append(not reason)
        self._candidates.append(_Scored(self._sign * value, source, name, value, reason))

    def prune(self) -> list[_Scored]:
        """Keep and return only the worst clips of all, and the worst of those that ship."""
        ranked = sorted(self._candidates)
        kept = [each for each in ranked if not each.reason]
        self._candidates = sorted({*ranked[:_WORST], *kept[:_WORST]})
        return self._candidates

    def describe(self) -> dict[str, Any]:
        """Return what dataset.json says of the score."""
        values, is_kept = np.frombuffer(self._values), np.frombuffer(self._is_kept, bool)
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
            "duration": sum(self._microseconds) / 1e6,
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
                for goodness, source, name, value, reason in self.prune()
                if goodness < best
            ],
        }

    def _bounds(self, values: NDArray[np.float64]) -> list[dict[str, Any]]:
        """Return what the recipe's bounds and a few others keep, each on its own."""
        goodness, microseconds = self._sign * values, np.frombuffer(self._microseconds, np.int64)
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
    """Takes in one partition at a time."""

    def __init__(self, specs: dict[str, ScoreSpec]) -> None:
        self._scores = {name: _Score(spec) for name, spec in specs.items()}
        self._playable: list[Row] = []

    def add(self, manifest: PartitionManifest) -> None:
        """Add a finished partition's rows and drops."""
        if not self._scores:
            return
        for row in manifest.rows:
            for name, value in scores_of(row, self._scores).items():
                self._scores[name].add(row.source, row.id, value, row.duration, "")
        for drop in manifest.dropped:
            for name, value in (drop.scores or {}).items():
                seconds = drop.duration or 0
                self._scores[name].add(drop.source, drop.id or "", value, seconds, drop.reason)
        worst = {(each.source, each.id) for own in self._scores.values() for each in own.prune()}
        reported = [row for row, details in manifest.dropped_rows if details.is_reported]
        self._playable = [row for row in self._playable + reported if (row.source, row.id) in worst]

    def describe(self) -> dict[str, Any]:
        """Return what dataset.json says of each score that some clip has."""
        return {name: score.describe() for name, score in self._scores.items() if len(score)}

    def save_dropped_clips(self, path: Path, packs: Packs) -> None:
        """Write the text and the audio of the worst dropped clips, if there are any."""
        if self._playable:
            names = [(row.source, row.id, row.scalars.get("text") or "") for row in self._playable]
            sounds = (packs.read(row.blobs["audio"])[:_PLAYED_BYTES] for row in self._playable)
            files.save(path, names, *sounds)
