"""Ranks the clips by how much they deserve a listen, and says why."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from speechbuild.dataset import format
from speechbuild.drops import IGNORED, REVIEWED
from speechbuild.report.rendering import shown
from speechbuild.report.suspects import Suspect, suspects_in, tables_in
from speechbuild.review.clips import Clips

#: A clip is suspect if it is this many deviations on the bad side of a median.
_SUSPECT = 3.0
#: What a flag and a check's finding count as, in deviations.
_FLAGGED, _FOUND = 4.0, 8.0
# Smaller differences mean nothing, even if all other clips agree. The share is of the median.
_LEAST_DEVIATION, _LEAST_SHARE = 1e-3, 0.02
_SAMPLE, _REASONS_SHOWN, _TIER = 50_000, 2, 1e6
_RATE = "characters a second"


class _Measure(NamedTuple):
    name: str
    values: NDArray[np.float64]
    median: float
    #: How far each clip is on the bad side, in deviations.
    badness: NDArray[np.float32]


class Suspicion:
    """Suspect clips that ship come first, then the dropped clips, and then the others."""

    def __init__(self, clips: Clips) -> None:
        self._clips = clips
        self._measures = [
            _measure(name, clips.numbers_in(name), 1 if score["better"] == "lower" else -1)
            for name, score in format.scores_in(clips.info).items()
            if name in clips.fields
        ]
        lengths = clips.fields["text"].str.len_chars().fill_null(0).to_numpy()
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = np.where((lengths > 0) & (clips.seconds > 0), lengths / clips.seconds, np.nan)
        self._measures.append(_measure(_RATE, rates, 0))
        badness = np.max([each.badness for each in self._measures], axis=0).clip(max=_TIER / 2)
        self._notes: dict[int, list[str]] = defaultdict(list)
        self._note(_flagged(clips), _FLAGGED, badness)
        self._note(_found_by_checks(clips), _FOUND, badness)

        self.is_suspect = clips.is_kept & (badness >= _SUSPECT)
        tiers = np.where(clips.is_kept, 2 * self.is_suspect, 1)
        is_wanted = clips.drops["reason"].is_in([REVIEWED, IGNORED]).to_numpy()
        tiers[clips.kept_count :][is_wanted] = -1
        #: The higher, the sooner a clip is shown.
        self.rank: NDArray[np.float64] = tiers * _TIER + badness

    def reasons(self, number: int) -> list[str]:
        """Return why a clip was dropped, and why it is suspect."""
        drop = self._clips.drop_of(number)
        if drop:
            return [shown(f"{drop['reason']}: {drop['detail']}".removesuffix(": "))]
        # By value, since one score may repeat another.
        odd: dict[float, str] = {}
        for each in sorted(self._measures, key=lambda each: -each.badness[number]):
            value = each.values[number]
            if each.badness[number] >= _SUSPECT and len(odd) < _REASONS_SHOWN:
                reason = f"{each.name} {value:.4g}, where the median is {each.median:.4g}"
                odd.setdefault(value, reason)
        return [*self._notes.get(number, []), *odd.values()]

    def _note(self, suspects: list[Suspect], weight: float, badness: NDArray[np.float32]) -> None:
        if not suspects:
            return
        by_id = defaultdict(list)
        for suspect in suspects:
            by_id[suspect.id].append(suspect)
        ids, sources = self._clips.fields["id"], self._clips.fields["source"]
        numbers = ids.is_in(list(by_id)).arg_true()
        for number, name, source in zip(numbers, ids[numbers], sources[numbers], strict=True):
            for suspect in by_id[name]:
                if suspect.source in (None, source):
                    self._notes[number].append(suspect.why)
                    badness[number] = max(badness[number], weight)


def _measure(name: str, values: NDArray[np.float64], bad_side: int) -> _Measure:
    """Return a measure that is bad when it is high (1), low (-1), or off by any factor (0)."""
    scaled = values if bad_side else np.log(values)
    is_known = np.isfinite(scaled)
    sample = scaled[is_known][:: 1 + len(values) // _SAMPLE]
    if not len(sample):
        return _Measure(name, values, 0.0, np.zeros(len(values), np.float32))
    centre = float(np.median(sample))
    # The median deviation is 0 where most clips have one value, as with an error rate.
    spreads = 1.4826 * np.median(np.abs(sample - centre)), sample.std() / 4, _LEAST_DEVIATION
    deviations = (scaled - centre) / max(*spreads, _LEAST_SHARE * abs(centre))
    badness = deviations * bad_side if bad_side else np.abs(deviations)
    median = centre if bad_side else float(np.exp(centre))
    return _Measure(name, values, median, np.where(is_known, badness, 0).astype(np.float32))


def _flagged(clips: Clips) -> list[Suspect]:
    if not clips.info.get("flagged"):
        return []
    schema = dict.fromkeys(("id", "source", "reason", "detail"), pl.String)
    with open(clips.folder / format.FLAGGED, "rb") as file:
        lines = pl.read_ndjson(file, schema=schema).iter_rows()
    return [Suspect(name, source, f"{reason}: {detail}") for name, source, reason, detail in lines]


def _found_by_checks(clips: Clips) -> list[Suspect]:
    findings = format.read_findings(clips.folder).values()
    return [each for own in findings for table in tables_in(own) for each in suspects_in(table)]
