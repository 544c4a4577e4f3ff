"""The geometry of the charts, in percent of their width and height. The template draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speechbuild.report.rendering import shown

_BARS = 48


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    heights: list[float]
    #: Each tick's x coordinate and label.
    ticks: list[tuple[float, str]]
    #: The x coordinates of vertical lines.
    marks: Sequence[float] = ()
    #: For each bar, the height of its part that stands for dropped clips.
    dropped: Sequence[float] = ()


def histogram(
    title: str, given: ArrayLike, unit: str, *, log: bool = False, marks: Sequence[float] = ()
) -> Chart | None:
    """Return a histogram of the values, or None if there is no value to show."""
    values = np.asarray(given, np.float64)
    # Larger values would overflow the axis's range.
    values = values[np.abs(values) < 1e150]
    if log:
        values = values[values > 0]
    if not len(values):
        return None
    least, median, most = (float(each) for each in np.percentile(values, (0, 50, 100)))
    low, high = (math.log(least), math.log(most)) if log else (least, most)
    if high > low:
        margin = max((high - low) / 50, 1e-6 * max(abs(low), abs(high)), 1e-30)
    else:
        margin = max(abs(low), 1) / 2
    low, high = low - margin, high + margin

    def x_of(value: Any) -> Any:
        return 100 * ((np.log(value) if log else value) - low) / (high - low)

    counts, _ = np.histogram(x_of(values), _BARS, (0, 100))
    ticks = _log_ticks(math.exp(low), math.exp(high)) if log else _ticks(low, high)
    return Chart(
        title,
        f"median {shown(median)}{unit}, from {shown(least)} to {shown(most)}",
        _scaled(counts),
        [(float(x_of(each)), shown(each)) for each in ticks if 2 < x_of(each) < 98],
        [float(x_of(each)) for each in marks if 0 < x_of(each) < 100],
    )


def score_chart(name: str, score: dict[str, Any]) -> Chart | None:
    """Return the histogram of a score as dataset.json has it, or None if no two clips differ."""
    low, high = score["min"], score["max"]
    if not 0 < high - low < 1e150:
        return None

    def x_of(value: float) -> float:
        return float(100 * (value - low) / (high - low))

    dropped = np.array(score["histogram"]["dropped"])
    counts = dropped + score["histogram"]["kept"]
    heights = _scaled(counts)
    bounds = [each["bound"] for each in score["bounds"] if each["in_recipe"]]
    return Chart(
        name,
        f"{score['better']} is better; median {shown(score['median'])}, from {shown(low)} to "
        f"{shown(high)}",
        heights,
        [(x_of(each), shown(each)) for each in _ticks(low, high) if 2 < x_of(each) < 98],
        [x_of(each) for each in bounds if 0 <= x_of(each) <= 100],
        (heights * dropped / np.maximum(counts, 1)).tolist(),
    )


def ranking(title: str, note: str, counts: NDArray[Any]) -> Chart:
    """Return a chart of the counts, from the highest to the lowest."""
    ranked = np.sort(counts)[::-1]
    heights = np.array([each.mean() for each in np.array_split(ranked, 64)])
    ticks = [(25.0 * at, shown(len(ranked) * at // 4)) for at in (1, 2, 3)]
    return Chart(title, note, _scaled(heights), ticks)


def _scaled(counts: NDArray[Any]) -> list[float]:
    """Return the bars' heights. Even an outlier's bar is high enough to see."""
    return list(np.where(counts > 0, np.maximum(100 * counts / counts.max(), 2), 0).tolist())


def _ticks(low: float, high: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(each * power for each in (1, 2, 5, 10) if (high - low) / (each * power) <= 6)
    return [at * step for at in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    factors = (1, 2, 5) if len(powers) <= 3 else (1,)
    ticks = [each * 10.0**power for power in powers for each in factors]
    ticks = [each for each in ticks if low < each < high]
    return ticks if len(ticks) > 2 else _ticks(low, high)
