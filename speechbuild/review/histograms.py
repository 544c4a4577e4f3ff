"""A score's distribution, and what a bound on the score would keep."""

import json
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speechbuild.dataset import format
from speechbuild.review.clips import Clips
from speechbuild.review.marks import KEEP, Marks

_MOST_BARS = 40
# In a large corpus a few clips lie far out, and would squeeze the others into one bar.
_OUTLYING_PERCENT, _SAMPLE = 0.05, 50_000


def histograms(clips: Clips) -> list[dict[str, Any]]:
    """Return a histogram of each score that varies, and of the durations.

    The first and the last bar have no outer edge. A clip on an edge is in the bar on the good side,
    since a filter's bounds are inclusive.
    """
    charts = []
    for name, better in _directions(clips).items():
        values = clips.numbers_in(name)
        is_known = np.isfinite(values)
        values, is_kept = values[is_known], clips.is_kept[is_known]
        edges = _edges(values)
        if edges is None:
            continue
        bars = np.searchsorted(edges[1:-1], values, "left" if better == "lower" else "right")
        kept, total = (
            np.bincount(each, minlength=len(edges) - 1) for each in (bars[is_kept], bars)
        )
        counts = {"kept": kept.tolist(), "dropped": (total - kept).tolist()}
        charts.append({"field": name, "better": better, "edges": edges.tolist(), **counts})
    return charts


def bound_for(
    clips: Clips, marks: Marks, field: str, low: float | None, high: float | None
) -> dict[str, Any]:
    """Return the bound that a range in a histogram stands for, with what the bound would keep.

    The range is taken for the clips to drop, unless it reaches the good end. A range of durations
    that reaches neither end is taken for the clips to keep.
    """
    better = _directions(clips)[field]
    limits = {"min": low, "max": high}
    if better == "higher":
        limits = {"min": low if high is None else high}
    elif better == "lower":
        limits = {"max": high if low is None else low}
    elif None in (low, high):
        limits = {"min": high, "max": low}
    bounds = {word: limit for word, limit in limits.items() if limit is not None}
    values = clips.numbers_in(field)
    is_scored = np.isfinite(values)
    passes = (values >= bounds.get("min", -math.inf)) & (values <= bounds.get("max", math.inf))
    settings = [f"{word}: {np.format_float_positional(bounds[word], trim='-')}" for word in bounds]
    if not is_scored[: clips.kept_count].all():
        settings.append("missing: keep")
    name = field if re.fullmatch(r"\w+", field) else json.dumps(field)
    return {
        "line": f"- filter: {{where: {{{name}: {{{', '.join(settings)}}}}}}}" if bounds else None,
        "seconds_within": float(clips.seconds[passes].sum()),
        "seconds_scored": float(clips.seconds[is_scored].sum()),
        "newly_dropped": int((is_scored & ~passes & clips.is_kept & (marks.verdicts == 0)).sum()),
        "kept_anyway": int((is_scored & ~passes & (marks.verdicts == KEEP)).sum()),
    }


def _directions(clips: Clips) -> dict[str, str | None]:
    scores = format.scores_in(clips.info).items()
    directions = {name: score["better"] for name, score in scores if name in clips.fields}
    return directions | {"duration": None}


def _edges(values: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Return edges that are easy to type, or None if all the values are the same."""
    if not len(values) or values.min() == values.max():
        return None
    sample = values[:: 1 + len(values) // _SAMPLE]
    low = float(np.percentile(sample, _OUTLYING_PERCENT, method="lower"))
    high = float(np.percentile(sample, 100 - _OUTLYING_PERCENT, method="higher"))
    if low == high:
        low, high = float(values.min()), float(values.max())
    least = high / _MOST_BARS - low / _MOST_BARS
    power = math.floor(math.log10(least))
    width = next(each * 10.0**power for each in (1, 2, 2.5, 5, 10) if each * 10.0**power >= least)
    steps = np.arange(math.floor(low / width), math.ceil(high / width) + 1)
    return np.array([round(step * width, 1 - power) for step in steps.tolist()])
