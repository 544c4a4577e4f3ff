"""The scores' part of a build's summary."""

from typing import Any

from speechbuild.cli.terminal import table

_BLOCKS = " ▁▂▃▄▅▆▇█"
_BARS_PER_BLOCK = 2


def describe_scores(scores: dict[str, Any]) -> list[str]:
    """Return lines with each score's distribution, its worst clips, and what bounds would keep."""
    rows = []
    for name, score in scores.items():
        if score["min"] == score["max"]:
            rows.append([name, f"{score['min']:.4g} for every clip"])
            continue
        spread = f"{score['min']:.4g} {_sparkline(score['histogram'])} {score['max']:.4g}"
        rows.append([name, f"{spread}, median {score['median']:.4g}"])
        rows.append(["", f"worst: {_worst(score['worst'])}"])
        if score["bounds"]:
            rows.append(["", _bounds(score)])
    return [*table(rows), ""] if rows else []


def _sparkline(histogram: dict[str, list[int]]) -> str:
    bars = [sum(pair) for pair in zip(histogram["kept"], histogram["dropped"], strict=True)]
    counts = [sum(bars[at : at + _BARS_PER_BLOCK]) for at in range(0, len(bars), _BARS_PER_BLOCK)]
    # Rounded up, so that a single outlier shows.
    return "".join(_BLOCKS[-(-count * (len(_BLOCKS) - 1) // max(counts))] for count in counts)


def _worst(clips: list[dict[str, Any]]) -> str:
    """Name the worst clip, and the worst of those that ship."""
    kept = [clip for clip in clips if not clip["dropped"]]
    shown = kept[:2]
    if clips[0]["dropped"]:
        shown = [clips[0], *kept[:1]]
    return ", ".join(
        f"{clip['id']} ({clip['value']:.4g}{', dropped' if clip['dropped'] else ''})"
        for clip in shown
    )


def _bounds(score: dict[str, Any]) -> str:
    places = 1 if score["duration"] >= 36000 else 3

    def in_hours(seconds: float) -> str:
        return f"{seconds / 3600:,.{places}f}"

    word = "min" if score["better"] == "higher" else "max"
    kept = (f"{each['bound']:g} → {in_hours(each['duration'])}" for each in score["bounds"])
    return f"hours left of {in_hours(score['duration'])}, at {word} {', '.join(kept)}"
