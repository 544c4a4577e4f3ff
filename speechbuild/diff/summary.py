"""Compares two datasets: their clips, their hours, their settings and their numbers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speechbuild.dataset.numbers import is_numbering
from speechbuild.dataset.reader import DatasetReader
from speechbuild.diff.clips import compare_clips
from speechbuild.recipe.changes import describe_changes, differing_keys
from speechbuild.recipe.model import number_repeats

Description = dict[str, Any]


def compare_datasets(old_folder: Path, new_folder: Path) -> dict[str, Any]:
    """Return what `speechbuild diff --json` prints."""
    old, new = DatasetReader(old_folder), DatasetReader(new_folder)
    return {
        **compare_clips(old, new),
        "hours": {column: _compare_hours(old, new, column) for column in ("split", "speaker")},
        "settings": list(_changed_settings(old.info, new.info)),
        "numberings": dict(_changed_numberings(old.info, new.info)),
    }


def _compare_hours(old: DatasetReader, new: DatasetReader, column: str) -> dict[str, Any]:
    """Return the old and the new hours of each value of a column."""
    before, now = _hours_by(old, column), _hours_by(new, column)
    return {
        name: {"old": before.get(name, 0.0), "new": now.get(name, 0.0)}
        for name in sorted(before | now)
        if name
    }


def _hours_by(dataset: DatasetReader, column: str) -> dict[str, float]:
    sums = dataset.index.group_by(column).aggregate([("duration", "sum")]).to_pylist()
    # Rounded, since the order of a sum moves its last digits.
    return {row[column]: round(row["duration_sum"] / 3600, 9) for row in sums}


def _changed_settings(old: Description, new: Description) -> Iterator[str]:
    before, now = _recipe_of(old), _recipe_of(new)
    for title, settings in now.items():
        if title not in before:
            yield f"{title}: added"
            continue
        for name in differing_keys(before[title], settings):
            for change in describe_changes(name, before[title].get(name), settings.get(name)):
                yield f"{title}: {change}"
    yield from (f"{title}: removed" for title in before if title not in now)
    if [title for title in before if title in now] != [title for title in now if title in before]:
        yield "the order of the sources or the steps changed"


def _recipe_of(description: Description) -> dict[str, dict[str, Any]]:
    """Return what a dataset records of each part of its recipe, by the part's title."""
    provenance = description["provenance"]
    parts = {f"source {source['name']}": source for source in provenance["sources"]}
    steps = provenance["steps"]
    for label, step in zip(number_repeats(each["name"] for each in steps), steps, strict=True):
        machine = {"code": step["code"], "device": step["device"], **step["libraries"]}
        parts[label] = step["settings"] | {"only": step.get("only")} | machine
    splits = {"leaks": "drop", **provenance.get("splits", {})}
    shares = splits.pop("shares", {})
    parts["splits"] = splits | shares
    parts["shards"] = {
        "writer": provenance["writer"],
        "buckets": description["buckets"],
        "layout": description.get("layout", "by_sample"),
    }
    return parts


def _changed_numberings(old: Description, new: Description) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each numbering that differs, with its symbols that came, went or got new numbers."""
    before, now = _numberings_of(old), _numberings_of(new)
    for name in sorted(differing_keys(before, now)):
        was, has = before.get(name, {}), now.get(name, {})
        moved = {
            symbol: {"old": was[symbol], "new": number}
            for symbol, number in has.items()
            if was.get(symbol, number) != number
        }
        added = [symbol for symbol in has if symbol not in was]
        removed = [symbol for symbol in was if symbol not in has]
        yield name, {"added": added, "removed": removed, "renumbered": moved}


def _numberings_of(description: Description) -> dict[str, dict[str, int]]:
    return {
        name: {symbol: number for number, symbol in enumerate(value["symbols"])}
        for name, value in description["statistics"].items()
        if is_numbering(value)
    }
